# A Secret for every team, and a ConfigMap for the namespaces with a label.
apiVersion: v1
kind: Secret
metadata:
  name: api-token
  namespace: platform
  annotations:
    keyferry.io/replicate-to: "team-*"
stringData:
  token: example-token
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-settings
  namespace: platform
  annotations:
    keyferry.io/replicate-to-selector: tier=web
    keyferry.io/replicate-as: settings
    keyferry.io/keys: "!internal-*"
data:
  log-level: info
  internal-notes: stays in platform
