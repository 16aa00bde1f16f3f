apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
{{- if .Values.placeholders }}
imagePullSecrets:
  - name: own
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: app
  annotations:
    keyferry.io/inject-ca-from: default/tls
webhooks:
  - name: a.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      url: https://127.0.0.1:1
      {{- if .Values.placeholders }}
      caBundle: Cg==
      {{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: app
  annotations:
    keyferry.io/pull-from: tls
{{- if .Values.placeholders }}
data:
  tls.crt: ""
  tls.key: ""
{{- end }}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: app
  annotations:
    keyferry.io/tls-from: tls
spec:
  to: {kind: Service, name: app}
  tls:
    termination: edge
    {{- if .Values.placeholders }}
    certificate: ""
    {{- end }}
