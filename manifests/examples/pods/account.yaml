# With --attach-pull-secrets=platform/registry, this account gets the pull secret too, and not only "default".
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
  namespace: team-a
  annotations:
    keyferry.io/pull-secrets: "true"
