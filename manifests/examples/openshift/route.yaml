# A Route that follows the Secret "wildcard" in its own namespace.
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: shop
  namespace: team-a
  annotations:
    keyferry.io/tls-from: wildcard
spec:
  host: shop.apps.example.com
  to:
    kind: Service
    name: shop
  tls:
    termination: edge
