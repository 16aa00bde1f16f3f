apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyferry
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
---
# docs/security.md says which rules can go with each queue that is turned off.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyferry
  labels:
    app.kubernetes.io/name: keyferry
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [list, watch, patch]
  # OpenShift asks for this from whoever changes a Route's certificate.
  - apiGroups: [route.openshift.io]
    resources: [routes/custom-host]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyferry
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyferry
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keyferry-leader-election
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [keyferry]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keyferry-leader-election
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: keyferry-leader-election
subjects:
  - kind: ServiceAccount
    name: keyferry
    namespace: keyferry-system
