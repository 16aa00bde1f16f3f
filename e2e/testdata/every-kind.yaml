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
        - name: web
          image: web
          envFrom:
            - secretRef: {name: tls}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  annotations:
    keyferry.io/pull-secrets: "true"
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    keyferry.io/serving-cert: web-tls
spec:
  ports:
    - port: 443
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: web
  annotations:
    keyferry.io/tls-from: tls
spec:
  to: {kind: Service, name: web}
  tls: {termination: edge}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: web
  annotations:
    keyferry.io/inject-ca-from: app/tls
webhooks:
  - name: web.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: app, name: web}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: wildcard
spec:
  secretName: wildcard
  secretTemplate:
    annotations:
      keyferry.io/replicate-to: team-*
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata:
  name: token
spec:
  dataFrom:
    - extract: {key: token}
  target:
    template:
      metadata:
        annotations:
          keyferry.io/replicate-to: team-*
