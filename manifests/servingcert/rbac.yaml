# What the servingcert queue needs. Apply it before adding that queue to --controllers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyferry-servingcert
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # The main role has these too, unless the queue replication is off.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyferry-servingcert
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyferry-servingcert
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
