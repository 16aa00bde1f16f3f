# The service CA, where keyferry looks for it by default, and an issuer that signs with it.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: service-ca-self-signed
  namespace: cert-manager
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: service-ca-certificate
  namespace: cert-manager
spec:
  isCA: true
  commonName: service-ca
  secretName: service-ca-root
  duration: 43800h
  privateKey:
    algorithm: ECDSA
    # With a new key at a renewal, new certificates would be served before clients trust them.
    # docs/tls.md shows how to move to a new key.
    rotationPolicy: Never
  issuerRef:
    name: service-ca-self-signed
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: service-ca-issuer
spec:
  ca:
    secretName: service-ca-root
