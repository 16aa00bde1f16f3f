global:
  environment: test
keyferry:
  enabled: true
  image:
    repository: registry.example.com/keyferry
    digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
    pullPolicy: IfNotPresent
  imagePullSecrets: [{name: registry}]
  sourceNamespaces: ["*", "!team-*"]
  protectedNamespaces: []
  dialects: [default, kubed]
  deletionDelay: 1m30s
  maxDeletes: 10000000
  serviceCA: {namespace: platform, secret: root}
  servingCert: {lifetime: 2160h, shortNames: true}
  clusterDomain: example.org
  workers: 4
  kubeAPIQPS: 50.5
  logFormat: json
  logLevel: 2
  extraArgs: [--ingress-class=other]
  commonLabels: {team: platform}
  serviceAccount: {name: ferry, annotations: {example.com/role: reader}}
  replicaCount: 1
  revisionHistoryLimit: 0
  podAnnotations: {example.com/scrape: "true"}
  podLabels: {tier: control}
  priorityClassName: system-cluster-critical
  tolerations: [{operator: Exists}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: infra, operator: Exists}]}}
  resources: {limits: {memory: 512Mi}}
  extraEnv: [{name: GOGC, value: "100"}]
  extraVolumes: [{name: scratch, emptyDir: {}}]
  extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
  networkPolicy:
    enabled: true
    metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
    extraEgress: [{ports: [{port: 3128}]}]
  serviceMonitor: {enabled: true, interval: 30s}
  prometheusRule: {enabled: true}
  dashboard: {enabled: true, annotations: {grafana_folder: Platform}}
  extraObjects:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra"}}
