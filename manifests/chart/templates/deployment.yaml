{{- include "keyferry.validate" . -}}
{{- $selector := include "keyferry.selectorLabels" . | fromYaml -}}
{{- $volumes := .Values.extraVolumes | default list -}}
{{- $mounts := .Values.extraVolumeMounts | default list -}}
{{- with .Values.kong.tokenSecret -}}
  {{- $volumes = append $volumes (dict "name" "kong-token" "secret" (dict "secretName" .)) -}}
  {{- $mounts = append $mounts (dict "name" "kong-token" "mountPath" "/etc/keyferry/kong-token" "readOnly" true) -}}
{{- end -}}
{{- with .Values.hub.kubeconfigSecret -}}
  {{- $volumes = append $volumes (dict "name" "hub" "secret" (dict "secretName" .)) -}}
  {{- $mounts = append $mounts (dict "name" "hub" "mountPath" "/etc/keyferry/hub" "readOnly" true) -}}
{{- end -}}
{{- with .Values.kong.caConfigMap -}}
  {{- $volumes = append $volumes (dict "name" "kong-ca" "configMap" (dict "name" .)) -}}
  {{- $mounts = append $mounts (dict "name" "kong-ca" "mountPath" "/etc/keyferry/kong-ca" "readOnly" true) -}}
{{- end -}}
{{- $constraints := list -}}
{{- range .Values.topologySpreadConstraints -}}
  {{- $labelSelector := .labelSelector | default (dict "matchLabels" $selector) -}}
  {{- $constraints = append $constraints (set (deepCopy .) "labelSelector" $labelSelector) -}}
{{- end -}}
{{- $pullSecrets := list -}}
{{- range .Values.imagePullSecrets -}}
  {{- $pullSecrets = append $pullSecrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- $extraEnv := list -}}
{{- range .Values.extraEnv -}}
  {{- $variable := deepCopy . -}}
  {{- if hasKey . "value" -}}
    {{- $_ := set $variable "value" (include "keyferry.text" .value) -}}
  {{- end -}}
  {{- $extraEnv = append $extraEnv $variable -}}
{{- end -}}
{{- $podFields := dict
  "affinity" .Values.affinity
  "imagePullSecrets" $pullSecrets
  "nodeSelector" (include "keyferry.strings" .Values.nodeSelector | fromYaml)
  "priorityClassName" .Values.priorityClassName
  "securityContext" .Values.podSecurityContext
  "tolerations" .Values.tolerations
  "topologySpreadConstraints" $constraints
  "volumes" $volumes -}}
{{- $containerFields := dict
  "imagePullPolicy" .Values.image.pullPolicy
  "livenessProbe" .Values.livenessProbe
  "readinessProbe" .Values.readinessProbe
  "resources" .Values.resources
  "securityContext" .Values.securityContext
  "volumeMounts" $mounts -}}
{{- /* Without a limit, the reference would give the node's memory. */ -}}
{{- $hasMemoryLimit := ((.Values.resources).limits).memory -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "keyferry.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  {{- if include "keyferry.text" .Values.revisionHistoryLimit }}
  revisionHistoryLimit: {{ int .Values.revisionHistoryLimit }}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (deepCopy $selector) (.Values.podLabels | default dict) (.Values.commonLabels | default dict) | include "keyferry.strings" | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "keyferry.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "keyferry.serviceAccountName" . | quote }}
      {{- range $field, $value := $podFields }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: keyferry
          image: {{ include "keyferry.image" . | quote }}
          args:
            {{- include "keyferry.args" . | nindent 12 }}
          {{- if or $hasMemoryLimit $extraEnv }}
          env:
            {{- if $hasMemoryLimit }}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
            {{- end }}
            {{- with $extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
          {{- range $field, $value := $containerFields }}
          {{- if $value }}
          {{- dict $field $value | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
