# A registry pull secret in every namespace but the protected ones.
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: platform
  annotations:
    keyferry.io/replicate-to: "*"
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{"registry.example.com":{"username":"puller","password":"example-password"}}}'
