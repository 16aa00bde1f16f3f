apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: keyferry
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: keyferry
  endpoints:
    - port: metrics
      # keyferry's "namespace" label is that of the object in question, not the pod's.
      honorLabels: true
