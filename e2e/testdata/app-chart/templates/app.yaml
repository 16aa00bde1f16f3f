apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  k: {{ .Values.value | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    keyferry.io/restart-on-change: "true"
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: {{ .Values.image | quote }}
          envFrom:
            - configMapRef: {name: settings}
