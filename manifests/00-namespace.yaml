apiVersion: v1
kind: Namespace
metadata:
  name: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
    pod-security.kubernetes.io/enforce: restricted
