# What the dataplane queue reads. Apply it before setting --kong-admin-url.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyferry-kong
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyferry-kong
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyferry-kong
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
