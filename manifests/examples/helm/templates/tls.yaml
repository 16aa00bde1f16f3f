{{- if .Values.tlsSource }}
# The chart owns this empty Secret. keyferry fills it, and keeps the TLS Secret <release name>-tls beside it.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls-source
  annotations:
    keyferry.io/pull-from: {{ .Values.tlsSource | quote }}
    keyferry.io/replicate-to: "."
    keyferry.io/replicate-as: {{ .Release.Name }}-tls
    keyferry.io/replicate-type: kubernetes.io/tls
type: Opaque
{{- end }}
