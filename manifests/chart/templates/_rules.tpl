{{- /* The rules of the main role. The table in docs/security.md says the same. */ -}}
{{- define "keyferry.rules" -}}
{{- $queues := .Values.queues -}}
{{- $fills := or $queues.replication $queues.propagation $queues.injection -}}
{{- $followsConsent := or $fills $queues.cabundle $queues.restart -}}
- apiGroups: [""]
  resources: [secrets{{ if $followsConsent }}, configmaps{{ end }}]
  {{- if $queues.replication }}
  verbs: [get, list, watch, create, update, delete]
  {{- else if $fills }}
  verbs: [get, list, watch, update]
  {{- else }}
  verbs: [get, list, watch]
  {{- end }}
{{- if and $queues.propagation (not $queues.replication) }}
{{- /* For histories. */}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, delete]
{{- end }}
{{- if $followsConsent }}
- apiGroups: [""]
  resources: [namespaces]
  {{- if .Values.namespaces }}
  # In a Role, this covers only its own Namespace.
  verbs: [get]
  {{- else }}
  verbs: [list, watch]
  {{- end }}
{{- end }}
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- if $queues.routecert }}
- apiGroups: [route.openshift.io]
  resources: [routes]
  verbs: [list, watch, patch]
- apiGroups: [route.openshift.io]
  resources: [routes/custom-host]
  verbs: [create]
{{- end }}
{{- end -}}

{{- define "keyferry.rules.leader-election" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [keyferry]
  verbs: [get, update]
{{- end -}}

{{- define "keyferry.rules.kong" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways]
  verbs: [list, watch]
{{- end -}}

{{- define "keyferry.rules.cabundle" -}}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [list, watch, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch, patch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [list, watch, patch]
{{- end -}}

{{- define "keyferry.rules.serviceaccount" -}}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [list, watch, patch]
{{- end -}}

{{- define "keyferry.rules.servingcert" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, update]
{{- end -}}

{{- define "keyferry.rules.restart" -}}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [list, watch, patch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [list, watch, patch]
{{- end -}}

{{- define "keyferry.rules.restart-key" -}}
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
{{- end -}}

{{- /*
Takes root, role and namespaces. It gives the rules of "keyferry.rules.<role>" to the ServiceAccount,
by a Role in each of the namespaces, or by a ClusterRole if there are none.
*/ -}}
{{- define "keyferry.grant" -}}
{{- $root := .root -}}
{{- $suffix := ternary "" (print "-" .role) (empty .role) -}}
{{- $rules := include (print "keyferry.rules." .role | trimSuffix ".") $root -}}
{{- range .namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty .) }}
{{- $metadata := include "keyferry.metadata" (dict "root" $root "suffix" $suffix "namespace" . "clusterScoped" (empty .)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print (include "keyferry.fullname" $root) $suffix | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "keyferry.serviceAccountName" $root | quote }}
    namespace: {{ include "keyferry.namespace" $root | quote }}
{{- end }}
{{- end -}}

{{- define "keyferry.rules.clusters" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [keyferry-cluster]
  verbs: [list, watch]
{{- end -}}

{{- define "keyferry.rules.hub" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [list]
{{- end -}}
