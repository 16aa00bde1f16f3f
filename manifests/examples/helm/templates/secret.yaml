{{- if .Values.source }}
# The chart states no data, so an upgrade or a rollback leaves the pulled keys alone.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-credentials
  annotations:
    keyferry.io/pull-from: {{ .Values.source | quote }}
type: Opaque
{{- end }}
