# What the restart queue needs. Apply it before setting --controllers=*,restart.
# The right to patch workloads amounts to control of the cluster; see docs/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyferry-restart
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch, patch]
  # Without these rights, Argo Rollouts are passed over.
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyferry-restart
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyferry-restart
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
---
# For the key of the marks, if the main role has been narrowed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keyferry-restart-key
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [keyferry-restart-key]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keyferry-restart-key
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: keyferry-restart-key
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
