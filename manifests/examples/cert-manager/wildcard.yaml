# A wildcard certificate for every team. If its Secret is deleted to force a
# reissue, the copies wait an hour for the new one.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: wildcard
  namespace: platform
spec:
  secretName: wildcard
  dnsNames: ["*.apps.example.com"]
  issuerRef:
    kind: ClusterIssuer
    name: service-ca-issuer
  secretTemplate:
    annotations:
      keyferry.io/replicate-to: "team-*"
      keyferry.io/missing-source-delay: 1h
      keyferry.io/allow-inject: platform/trust
