{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "keyferry.metadata" (dict "root" . "name" (include "keyferry.serviceAccountName" .) "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}
