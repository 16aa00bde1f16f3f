# What the serviceaccount queue needs. Apply it before setting --attach-pull-secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyferry-serviceaccount
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyferry-serviceaccount
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyferry-serviceaccount
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
