{{- if .Values.rbac.create }}
{{- $watched := include "keyferry.watched" . | splitList "," | compact }}
{{- $own := list (include "keyferry.namespace" .) }}
{{- include "keyferry.grant" (dict "root" . "role" "" "namespaces" $watched) }}
{{- include "keyferry.grant" (dict "root" . "role" "leader-election" "namespaces" $own) }}
{{- if .Values.kong.adminURL }}
{{- include "keyferry.grant" (dict "root" . "role" "kong" "namespaces" $watched) }}
{{- end }}
{{- if .Values.attachPullSecrets }}
{{- include "keyferry.grant" (dict "root" . "role" "serviceaccount" "namespaces" $watched) }}
{{- end }}
{{- if .Values.queues.restart }}
{{- include "keyferry.grant" (dict "root" . "role" "restart" "namespaces" $watched) }}
{{- include "keyferry.grant" (dict "root" . "role" "restart-key" "namespaces" $own) }}
{{- end }}
{{- if include "keyferry.issues" . }}
{{- include "keyferry.grant" (dict "root" . "role" "servingcert" "namespaces" $watched) }}
{{- end }}
{{- if .Values.queues.clusters }}
{{- include "keyferry.grant" (dict "root" . "role" "clusters" "namespaces" $watched) }}
{{- end }}
{{- if .Values.hub.kubeconfigSecret }}
{{- include "keyferry.grant" (dict "root" . "role" "hub" "namespaces" $watched) }}
{{- end }}
{{- if .Values.queues.cabundle }}
{{- include "keyferry.grant" (dict "root" . "role" "cabundle" "namespaces" $watched) }}
{{- end }}
{{- end }}
