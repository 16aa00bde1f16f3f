apiVersion: v1
kind: Service
metadata:
  name: keyferry-metrics
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
spec:
  # A replica that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: keyferry
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
