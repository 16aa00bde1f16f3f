apiVersion: v1
kind: Namespace
metadata:
  name: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
    # Uninstalling leaves out what has this label, since the namespace may hold the key of the service CA.
    app.kubernetes.io/component: state
    pod-security.kubernetes.io/enforce: restricted
