{{- /* The longest suffix of an object's name is "-leader-election". */ -}}
{{- define "keyferry.fullname" -}}
  {{- $name := .Values.nameOverride | default "keyferry" -}}
  {{- $full := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
  {{- .Values.fullnameOverride | default $full | trunc 47 | trimSuffix "-" -}}
{{- end -}}

{{- define "keyferry.namespace" -}}
  {{- .Values.namespaceOverride | default .Release.Namespace -}}
{{- end -}}

{{- define "keyferry.serviceAccountName" -}}
  {{- if .Values.serviceAccount.create -}}
    {{- .Values.serviceAccount.name | default (include "keyferry.fullname" .) -}}
  {{- else -}}
    {{- required "serviceAccount.name must be set if serviceAccount.create is false" .Values.serviceAccount.name -}}
  {{- end -}}
{{- end -}}

{{- /* keyferry's commands find the Deployment by this label, so nameOverride does not change it. */ -}}
{{- define "keyferry.selectorLabels" -}}
app.kubernetes.io/name: keyferry
{{- end -}}

{{- /* A value as it was typed. JSON writes a large number without an exponent. */ -}}
{{- define "keyferry.text" -}}
  {{- if kindIs "string" . -}}
    {{- . -}}
  {{- else if not (kindIs "invalid" .) -}}
    {{- toJson . -}}
  {{- end -}}
{{- end -}}

{{- /* A map as YAML whose values are all strings, as Kubernetes wants them in labels and annotations. */ -}}
{{- define "keyferry.strings" -}}
  {{- $strings := dict -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $_ := set $strings $key (include "keyferry.text" $value) -}}
    {{- end -}}
  {{- end -}}
  {{- toYaml $strings -}}
{{- end -}}

{{- /* Takes root, and may take name or suffix, namespace, clusterScoped, labels and annotations. */ -}}
{{- define "keyferry.metadata" -}}
{{- $root := .root -}}
{{- $fromHelm := dict
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "keyferry-%s" $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._") -}}
{{- $selector := include "keyferry.selectorLabels" $root | fromYaml -}}
name: {{ .name | default (print (include "keyferry.fullname" $root) (.suffix | default "")) | quote }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default (include "keyferry.namespace" $root) | quote }}
{{- end }}
labels:
  {{- merge $selector (.labels | default dict) ($root.Values.commonLabels | default dict) $fromHelm | include "keyferry.strings" | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- include "keyferry.strings" . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "keyferry.image" -}}
  {{- with .Values.image -}}
    {{- if .digest -}}
      {{- printf "%s@%s" .repository .digest -}}
    {{- else -}}
      {{- printf "%s:%s" .repository (include "keyferry.text" .tag | default $.Chart.AppVersion) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
