# With the queue servingcert on, this Service gets the Secret shop-serving-tls.
apiVersion: v1
kind: Service
metadata:
  name: shop
  namespace: team-a
  annotations:
    keyferry.io/serving-cert: shop-serving-tls
spec:
  selector: {app: shop}
  ports:
    - {name: https, port: 443, targetPort: 8443}
