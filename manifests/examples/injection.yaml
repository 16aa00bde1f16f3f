# The first ConfigMap gets the service CA (docs/tls.md shows how to make
# one). The second takes the CA of platform/wildcard, without its key, to every team.
apiVersion: v1
kind: ConfigMap
metadata:
  name: service-ca
  namespace: team-a
  annotations:
    keyferry.io/inject-ca: "true"
    # After a rotation, the old root stays until it expires.
    keyferry.io/ca-overlap: "true"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trust
  namespace: platform
  annotations:
    # That Secret needs keyferry.io/allow-inject: platform/trust
    keyferry.io/inject-ca-from: platform/wildcard
    keyferry.io/ca-overlap: "true"
    keyferry.io/replicate-to: "team-*"
