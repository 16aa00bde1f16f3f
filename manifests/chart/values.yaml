# docs/flags.md describes the flags. A value that is null or "" leaves the flag at its default.

image:
  # There is no public image, and this name can never be pulled from a stranger. Put yours here.
  repository: keyferry.invalid/keyferry
  # The default is the chart's appVersion.
  tag: ""
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: ""
imagePullSecrets: []

# With names here, keyferry watches only these namespaces, and gets a Role in each and no ClusterRole.
# They must exist. The release's own namespace is watched only if it is listed. With the queue servingcert, the CA's is added.
namespaces: []

# A queue that is off gets none of its rights.
# The queue dataplane runs if kong.adminURL is set, and serviceaccount if attachPullSecrets is.
queues:
  replication: true
  propagation: true
  injection: true
  routecert: true
  # Issues the certificates of Services. serviceCA.create turns it on too.
  servingcert: false
  # Makes this cluster a hub, whose sources can go to other clusters.
  clusters: false
  # The rights of each of these two amount to control of the cluster; see docs/security.md.
  cabundle: false
  restart: false

# Required: globs of the namespaces that may push to any other, such as [platform]. A single team writes ["*"].
# With [], a namespace gets copies only from those that its accept-from names.
sourceNamespaces: null
# Globs of the namespaces that get no copies. A list replaces the default, [kube-system, "openshift-*"].
protectedNamespaces: null
# Other tools whose annotations are honoured, such as [default, reflector].
dialects: null
# How long an unwanted copy waits, such as 30s.
deletionDelay: null
# While a source has unwanted copies in more namespaces than this, they are all held. 0 is no limit.
maxDeletes: 10
serviceCA:
  # Has keyferry create and rotate the CA, and issue certificates from it.
  create: false
  # The default is the release's namespace with create, and else cert-manager.
  namespace: null
  secret: null
  # How long a CA that keyferry creates lasts, such as 43800h.
  lifetime: null
servingCert:
  # How long a Service's certificate lasts, such as 2160h.
  lifetime: null
  # Adds NAME, NAME.NAMESPACE and the cluster IPs; see docs/security.md.
  shortNames: false
clusterDomain: null

# Registry Secrets, such as [platform/registry], to add to ServiceAccounts wherever they or their copies are.
attachPullSecrets: []
# Globs of the ServiceAccounts that get them. The default is [default].
attachTo: null
# How long a restart waits for further changes, such as 30s.
restartDelay: null
# How many namespaces may roll for one source at a time. 0 is no limit.
maxRestarts: null

# Makes this cluster a spoke of a hub.
hub:
  # The Secret in the release's namespace whose key kubeconfig leads to this cluster's namespace on the hub.
  kubeconfigSecret: null
  # The namespace for the mirrors, which must exist. The default is keyferry-hub.
  mirrorNamespace: null

kong:
  adminURL: null
  # Marks this cluster's entities in Kong. It is required with adminURL.
  tag: null
  # By default any namespace may feed Kong, but CAs and kong-snis come only from sourceNamespaces.
  namespaces: null
  ingressClass: null
  # A Secret in the release's namespace, with the Kong-Admin-Token under the key "token".
  tokenSecret: null
  # A ConfigMap in the release's namespace, with the Admin API's CA under the key "ca.crt".
  caConfigMap: null

# Puts the names of objects into /metrics, which has no authentication.
metricsObjectNames: false
workers: null
kubeAPIQPS: null
logFormat: null
logLevel: null
extraArgs: []

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}

# Keeps anyone from borrowing keyferry's rights; see docs/security.md. It is left out with namespaces, and before Kubernetes 1.30.
admissionPolicy:
  enabled: true
rbac:
  create: true
serviceAccount:
  create: true
  # The default is the release's full name.
  name: ""
  annotations: {}

replicaCount: 2
revisionHistoryLimit: null
podDisruptionBudget:
  enabled: true
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# A constraint without a labelSelector gets that of keyferry's pods.
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
# No runAsUser: the image has one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
# docs/operations.md says how large a cluster this is enough for. The memory limit also sets GOMEMLIMIT.
resources:
  requests:
    cpu: 20m
    memory: 64Mi
  limits:
    memory: 256Mi
livenessProbe:
  httpGet:
    path: /healthz
    port: probes
readinessProbe:
  httpGet:
    path: /readyz
    port: probes
  periodSeconds: 5
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  enabled: false
  # The peers that may read /metrics, as in a NetworkPolicy's "from". With none, nobody may.
  metricsFrom: []
  # A policy sees the port of the API server itself, which is often not that of its Service.
  apiServerPorts: [443, 6443]
  # More egress rules. DNS is always allowed, and so is the port of kong.adminURL if that is set.
  extraEgress: []

# These two need the Prometheus Operator. kube-prometheus-stack reads only those with its label "release".
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# More manifests to install with the release. Templates in them are rendered.
extraObjects: []
