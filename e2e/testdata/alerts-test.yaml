# For promtool. rules.yaml is the spec of manifests/monitoring/alerts.yaml.
rule_files: [rules.yaml]
tests:
  - name: a healthy pair beside another controller's full queue
    interval: 1m
    input_series:
      - {series: 'keyferry_leader{job="k",instance="a"}', values: 1x120}
      - {series: 'keyferry_leader{job="k",instance="b"}', values: 0x120}
      - {series: 'keyferry_ready{job="k",instance="a"}', values: 0x2 1x118}
      - {series: 'workqueue_depth{job="k",instance="a",name="replication"}', values: 9x10 0 9x10 0x100}
      - {series: 'workqueue_depth{job="other",instance="c",name="pods"}', values: 9x120}
      - {series: 'keyferry_blocked{namespace="keyferry-system",object_namespace="n",name="s",reason="TargetConflict"}', values: 1x5 stale}
      - {series: 'keyferry_pending_deletions{namespace="keyferry-system",object_namespace="n",name="s"}', values: 3x5 stale}
      - {series: 'keyferry_certificate_expiry_timestamp_seconds{namespace="keyferry-system",object_namespace="n",name="s"}', values: 2592000x120}
      - {series: 'keyferry_certificate_renewal_timestamp_seconds{namespace="keyferry-system",object_namespace="n",name="s"}', values: 600x12 2592000x108}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: a replica whose caches never fill
    interval: 1m
    input_series:
      - {series: 'keyferry_leader{job="k",instance="a"}', values: 0x10}
      - {series: 'keyferry_ready{job="k",instance="a"}', values: 0x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {labels: 'ALERTS{alertname="KeyferryNoLeader",alertstate="firing",severity="critical"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryNotReady",alertstate="firing",severity="warning",job="k",instance="a"}', value: 1}

  - name: a leader in trouble, where the label namespace is overwritten with that of the pod
    interval: 1m
    input_series:
      - {series: 'keyferry_leader{job="k",instance="a"}', values: 1x70}
      - {series: 'workqueue_depth{job="k",instance="a",name="replication"}', values: 9x70}
      - {series: 'keyferry_blocked{namespace="keyferry-system",object_namespace="n",name="s",reason="TargetConflict"}', values: 1x70}
      - {series: 'keyferry_blocked{namespace="keyferry-system",object_namespace="n",kind="Secret",reason="RolloutHeld"}', values: 2x70}
      - {series: 'keyferry_pending_deletions{namespace="keyferry-system",object_namespace="n",name="s"}', values: 100x70}
      - {series: 'keyferry_certificate_expiry_timestamp_seconds{namespace="keyferry-system",object_namespace="n",name="s"}', values: 86400x70}
      - {series: 'keyferry_certificate_renewal_timestamp_seconds{namespace="keyferry-system",object_namespace="n",name="s"}', values: 600x70}
      - {series: 'keyferry_next_rotation_timestamp_seconds{namespace="keyferry-system",object_namespace="n",name="s"}', values: 60x70}
      - {series: 'keyferry_cluster_report_timestamp_seconds{namespace="keyferry-system",object_namespace="n",name="s"}', values: 60x70}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 65m
        exp_samples:
          - {labels: 'ALERTS{alertname="KeyferryQueueNotDraining",alertstate="firing",severity="warning",name="replication"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryObjectBlocked",alertstate="firing",severity="info",namespace="keyferry-system",object_namespace="n",name="s",reason="TargetConflict"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryObjectBlocked",alertstate="firing",severity="warning",namespace="keyferry-system",object_namespace="n",kind="Secret",reason="RolloutHeld"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryDeletionsPending",alertstate="firing",severity="warning",namespace="keyferry-system",object_namespace="n",name="s"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryCertificateExpiring",alertstate="firing",severity="warning",namespace="keyferry-system",object_namespace="n",name="s"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryRenewalOverdue",alertstate="firing",severity="warning",namespace="keyferry-system",object_namespace="n",name="s"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryRotationOverdue",alertstate="firing",severity="warning",namespace="keyferry-system",object_namespace="n",name="s"}', value: 1}
          - {labels: 'ALERTS{alertname="KeyferryClusterSilent",alertstate="firing",severity="warning",namespace="keyferry-system",object_namespace="n",name="s"}', value: 1}
    alert_rule_test:
      - alertname: KeyferryObjectBlocked
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: keyferry-system, object_namespace: "n", kind: Secret, reason: RolloutHeld}
            exp_annotations:
              summary: Secret in namespace n has had the Warning RolloutHeld for 15 minutes.
              description: "To find it, run: keyferry status -n n"
              runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryobjectblocked
          - exp_labels: {severity: info, namespace: keyferry-system, object_namespace: "n", name: s, reason: TargetConflict}
            exp_annotations:
              summary: s in namespace n has had the Warning TargetConflict for 15 minutes.
              description: "To find it, run: keyferry status -n n"
              runbook_url: https://github.com/keyferry/keyferry/blob/main/docs/troubleshooting.md#keyferryobjectblocked
