# With --kong-admin-url, the gateway serves team-a's copy of the wildcard for this host.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  namespace: team-a
spec:
  ingressClassName: kong
  tls:
    - secretName: wildcard
      hosts: [shop.apps.example.com]
  defaultBackend:
    service:
      name: shop
      port:
        number: 80
