# What the clusters queue needs, on a hub. Apply it before adding that queue to --controllers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyferry-clusters
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [keyferry-cluster]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyferry-clusters
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyferry-clusters
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
