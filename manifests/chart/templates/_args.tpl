{{- /* Not empty if the queue servingcert is on. */ -}}
{{- define "keyferry.issues" -}}
  {{- if or .Values.queues.servingcert .Values.serviceCA.create -}}true{{- end -}}
{{- end -}}

{{- /* Empty for the flag's default. */ -}}
{{- define "keyferry.caNamespace" -}}
  {{- if .Values.serviceCA.namespace -}}
    {{- .Values.serviceCA.namespace -}}
  {{- else if .Values.serviceCA.create -}}
    {{- include "keyferry.namespace" . -}}
  {{- end -}}
{{- end -}}

{{- /* The namespaces to watch, with commas between them. It is empty for the whole cluster. */ -}}
{{- define "keyferry.watched" -}}
  {{- $watched := .Values.namespaces | default list -}}
  {{- if and $watched (include "keyferry.issues" .) -}}
    {{- $watched = append $watched (include "keyferry.caNamespace" . | default "cert-manager") -}}
  {{- end -}}
  {{- uniq $watched | join "," -}}
{{- end -}}

{{- /* The queues that are on, with commas between them. */ -}}
{{- define "keyferry.queues" -}}
  {{- $on := list -}}
  {{- range $queue, $isOn := .Values.queues -}}
    {{- if $isOn -}}
      {{- $on = append $on $queue -}}
    {{- end -}}
  {{- end -}}
  {{- if include "keyferry.issues" . -}}
    {{- $on = append $on "servingcert" | uniq -}}
  {{- end -}}
  {{- if .Values.kong.adminURL -}}
    {{- $on = append $on "dataplane" -}}
  {{- end -}}
  {{- if .Values.attachPullSecrets -}}
    {{- $on = append $on "serviceaccount" -}}
  {{- end -}}
  {{- join "," $on -}}
{{- end -}}

{{- /* Why the admission policy is left out. It is empty if the policy is installed. */ -}}
{{- define "keyferry.whyNoPolicy" -}}
  {{- if eq (toString (.Values.admissionPolicy).enabled) "false" -}}
    admissionPolicy.enabled is false
  {{- else if .Values.namespaces -}}
    the release has Roles alone, and a policy concerns the whole cluster
  {{- else if not (or (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") (semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version)) -}}
    it needs Kubernetes 1.30
  {{- end -}}
{{- end -}}

{{- /* The dialects that are on, of those that the policy knows, as a list in CEL. The last --dialects among the arguments counts. */ -}}
{{- define "keyferry.policyDialects" -}}
  {{- $flags := regexFindAll "-dialects[= ]([^- ][^ ]*)?" (include "keyferry.args" . | fromYamlArray | join " ") -1 -}}
  {{- $named := regexSplit "[=, ]" (last $flags | default "default" | lower) -1 -}}
  {{- $on := list -}}
  {{- range list "cert-utils" "openshift" "syn" -}}
    {{- if or (has . $named) (and (ne . "openshift") (or (has "default" $named) (has "all" $named))) -}}
      {{- $on = append $on . -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $on -}}
{{- end -}}

{{- /* What the schema cannot say clearly. */ -}}
{{- define "keyferry.validate" -}}
  {{- $kong := .Values.kong -}}
  {{- if not (include "keyferry.queues" .) -}}
    {{- fail "every queue is off; turn one on under queues" -}}
  {{- end -}}
  {{- $needsSources := or .Values.queues.replication (and $kong.adminURL (not $kong.namespaces)) -}}
  {{- if and $needsSources (kindIs "invalid" .Values.sourceNamespaces) (not (contains "-source-namespaces" (join " " .Values.extraArgs))) -}}
    {{- fail "sourceNamespaces must name the namespaces that may push to any other, as in --set 'sourceNamespaces={platform}'; a single team writes {*}. Before an upgrade, this version's `keyferry status` prints the value that covers your sources" -}}
  {{- end -}}
  {{- range $name, $duration := pick .Values "deletionDelay" "restartDelay" -}}
    {{- if and $duration (not (kindIs "string" $duration)) -}}
      {{- fail (printf "%s needs a unit, such as %vs" $name $duration) -}}
    {{- end -}}
  {{- end -}}
  {{- if and .Values.namespaces .Values.queues.clusters -}}
    {{- fail "queues.clusters finds clusters by their Namespaces, so it cannot be combined with namespaces" -}}
  {{- end -}}
  {{- if and .Values.namespaces .Values.queues.cabundle -}}
    {{- fail "queues.cabundle fills objects that are in no namespace, so it cannot be combined with namespaces" -}}
  {{- end -}}
  {{- if and $kong.adminURL (not $kong.tag) -}}
    {{- fail "kong.adminURL needs kong.tag, which marks this cluster's entities in Kong" -}}
  {{- end -}}
  {{- if and (not $kong.adminURL) (or $kong.tag $kong.tokenSecret $kong.caConfigMap) -}}
    {{- fail "kong.tag, kong.tokenSecret and kong.caConfigMap need kong.adminURL" -}}
  {{- end -}}
{{- end -}}

{{- define "keyferry.args" -}}
{{- $v := .Values -}}
{{- $flags := dict
  "source-namespaces" ($v.sourceNamespaces | default "")
  "protected-namespaces" $v.protectedNamespaces
  "dialects" $v.dialects
  "deletion-delay" $v.deletionDelay
  "max-deletes" $v.maxDeletes
  "namespaces" (include "keyferry.watched" .)
  "ca-namespace" (include "keyferry.caNamespace" .)
  "ca-secret" $v.serviceCA.secret
  "create-ca" ($v.serviceCA.create | default "")
  "ca-lifetime" $v.serviceCA.lifetime
  "serving-cert-lifetime" $v.servingCert.lifetime
  "serving-cert-short-names" ($v.servingCert.shortNames | default "")
  "cluster-domain" $v.clusterDomain
  "kong-admin-url" $v.kong.adminURL
  "kong-tag" $v.kong.tag
  "kong-namespaces" $v.kong.namespaces
  "ingress-class" $v.kong.ingressClass
  "mirror-namespace" $v.hub.mirrorNamespace
  "attach-to" $v.attachTo
  "restart-delay" $v.restartDelay
  "max-restarts" $v.maxRestarts
  "metrics-object-names" ($v.metricsObjectNames | default "")
  "workers" $v.workers
  "kube-api-qps" $v.kubeAPIQPS
  "log-format" $v.logFormat
  "v" $v.logLevel -}}
{{- $queues := include "keyferry.queues" . -}}
{{- if ne ($queues | trimSuffix ",serviceaccount" | trimSuffix ",dataplane") "injection,propagation,replication,routecert" -}}
  {{- $_ := set $flags "controllers" $queues -}}
{{- end -}}
{{- if $v.attachPullSecrets -}}
  {{- $_ := set $flags "attach-pull-secrets" $v.attachPullSecrets -}}
{{- end -}}
{{- if $v.hub.kubeconfigSecret -}}
  {{- $_ := set $flags "hub-kubeconfig" "/etc/keyferry/hub/kubeconfig" -}}
{{- end -}}
{{- if $v.kong.tokenSecret -}}
  {{- $_ := set $flags "kong-admin-token-file" "/etc/keyferry/kong-token/token" -}}
{{- end -}}
{{- if $v.kong.caConfigMap -}}
  {{- $_ := set $flags "kong-admin-ca-file" "/etc/keyferry/kong-ca/ca.crt" -}}
{{- end -}}
- --leader-elect
{{- range $flag, $value := $flags }}
{{- if kindIs "slice" $value }}
- {{ printf "--%s=%s" $flag (join "," $value) | quote }}
{{- else if include "keyferry.text" $value }}
- {{ printf "--%s=%s" $flag (include "keyferry.text" $value) | quote }}
{{- end }}
{{- end }}
{{- range $v.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}
