apiVersion: v1
kind: Service
metadata:
  {{- include "keyferry.metadata" (dict "root" . "suffix" "-metrics") | nindent 2 }}
spec:
  # A replica that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    {{- include "keyferry.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
