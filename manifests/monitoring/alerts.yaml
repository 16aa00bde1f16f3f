apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: keyferry
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
spec:
  groups:
    - name: keyferry
      rules:
        - alert: KeyferryNoLeader
          expr: absent(keyferry_leader == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No keyferry replica is working, so copies and certificates go stale.
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferrynoleader
        - alert: KeyferryNotReady
          expr: keyferry_ready == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The keyferry replica {{ $labels.instance }} has not been able to follow the cluster for 5 minutes.
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferrynotready
        - alert: KeyferryQueueNotDraining
          # Other controllers have workqueue series too.
          expr: max by (name) (workqueue_depth and on (job, instance) keyferry_leader == 1) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: keyferry's {{ $labels.name }} queue has not been empty for 15 minutes.
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryqueuenotdraining
        # What the operator must look into, such as a held rollout or the brake.
        - alert: KeyferryObjectBlocked
          expr: max by (namespace, object_namespace, kind, name, reason) (keyferry_blocked{reason!~"InvalidAnnotation|UnsupportedAnnotation|NearMiss|RulesOnCopy|DialectOff|PushRefused|TargetConflict|AdoptionBlocked|SourceUnavailable|TypeMismatch|ImmutableTarget|DependencyCycle|KeyConflict|TemplateFailed|LimitExceeded|UnsupportedRoute|UnsupportedTarget|InjectorConflict|GatewayConflict"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ or $labels.name $labels.kind }} in namespace {{ $labels.object_namespace }} has had the Warning {{ $labels.reason }} for 15 minutes."
            description: "To find it, run: keyferry status{{ with $labels.object_namespace }} -n {{ . }}{{ end }}"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryobjectblocked
        # What any tenant can cause by a slip, and its owner can mend.
        - alert: KeyferryObjectBlocked
          expr: max by (namespace, object_namespace, kind, name, reason) (keyferry_blocked{reason=~"InvalidAnnotation|UnsupportedAnnotation|NearMiss|RulesOnCopy|DialectOff|PushRefused|TargetConflict|AdoptionBlocked|SourceUnavailable|TypeMismatch|ImmutableTarget|DependencyCycle|KeyConflict|TemplateFailed|LimitExceeded|UnsupportedRoute|UnsupportedTarget|InjectorConflict|GatewayConflict"}) > 0
          for: 15m
          labels:
            severity: info
          annotations:
            summary: "{{ or $labels.name $labels.kind }} in namespace {{ $labels.object_namespace }} has had the Warning {{ $labels.reason }} for 15 minutes."
            description: "To find it, run: keyferry status{{ with $labels.object_namespace }} -n {{ . }}{{ end }}"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryobjectblocked
        - alert: KeyferryDeletionsPending
          expr: max by (namespace, object_namespace, kind, name) (keyferry_pending_deletions) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value }} copies of {{ or $labels.name $labels.kind }} in namespace {{ $labels.object_namespace }} are no longer wanted, and get no updates."
            description: "To find it, run: keyferry status{{ with $labels.object_namespace }} -n {{ . }}{{ end }}"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferrydeletionspending
        - alert: KeyferryCertificateExpiring
          expr: min by (namespace, object_namespace, kind, name) (keyferry_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: A certificate of {{ or $labels.name $labels.kind }} in namespace {{ $labels.object_namespace }} expires within a week.
            description: "To find it, run: keyferry status{{ with $labels.object_namespace }} -n {{ . }}{{ end }} --all"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferrycertificateexpiring
        - alert: KeyferryRenewalOverdue
          expr: time() - min by (namespace, object_namespace, kind, name) (keyferry_certificate_renewal_timestamp_seconds) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The serving certificate or service CA of {{ or $labels.name $labels.kind }} in namespace {{ $labels.object_namespace }} should have been renewed, and will expire.
            description: "To find it, run: keyferry status{{ with $labels.object_namespace }} -n {{ . }}{{ end }} --all"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryrenewaloverdue
        - alert: KeyferryRotationOverdue
          expr: time() - min by (namespace, object_namespace, kind, name) (keyferry_next_rotation_timestamp_seconds) > 0
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: The generated values of {{ or $labels.name $labels.kind }} in namespace {{ $labels.object_namespace }} are older than its rotate-every allows.
            description: "To find it, run: keyferry status{{ with $labels.object_namespace }} -n {{ . }}{{ end }}"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryrotationoverdue
        - alert: KeyferryClusterSilent
          expr: time() - max by (namespace, object_namespace, kind, name) (keyferry_cluster_report_timestamp_seconds) > 300
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The cluster {{ or $labels.name $labels.object_namespace }} has not reported to its hub for ten minutes.
            description: "To see it, run on the hub: keyferry cluster list"
            runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryclustersilent
