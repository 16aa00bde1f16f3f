# With the queue restart on, a new token in platform/api-token rolls this Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: team-a
  annotations:
    keyferry.io/restart-on-change: "true"
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      serviceAccountName: shop
      containers:
        - name: shop
          image: registry.example.com/shop:v1
          env:
            - name: API_TOKEN
              valueFrom:
                secretKeyRef: {name: api-token, key: token}
