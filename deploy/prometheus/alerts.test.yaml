# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: Proposals near their deadline
    interval: 1m
    input_series:
      - series: 'signoff_at_risk_proposals{job="signoff", instance="api"}'
        values: 0 0 3 3 0
      - series: 'signoff_at_risk_proposals{job="signoff", instance="worker"}'
        values: 0 0 3 3 0
    promql_expr_test:
      - eval_time: 1m # none yet
        expr: ALERTS{alertname="SignoffSlaAtRisk", alertstate="firing"}
        exp_samples: []
      - eval_time: 2m # at once
        expr: ALERTS{alertname="SignoffSlaAtRisk", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffSlaAtRisk", alertstate="firing", job="signoff", severity="warning"}'
            value: 1
      - eval_time: 4m # decided
        expr: ALERTS{alertname="SignoffSlaAtRisk", alertstate="firing"}
        exp_samples: []
    alert_rule_test:
      - eval_time: 2m # two replicas don't double the figure
        alertname: SignoffSlaAtRisk
        exp_alerts:
          - exp_labels: {job: signoff, severity: warning}
            exp_annotations:
              summary: 3 pending proposals have under a fifth of their time left
              runbook_url: deploy/runbook.md#signoffslaatrisk

  - name: An expiry
    interval: 1m
    input_series:
      - series: 'signoff_proposals_total{job="signoff", instance="worker", action="refund", status="expired"}'
        values: 3x4 0x4 1x70
      - series: 'signoff_proposals_total{job="signoff", instance="worker", action="refund", status="succeeded"}'
        values: 0+1x80
    promql_expr_test:
      - eval_time: 9m # an old count, a restart and other labels are no news
        expr: ALERTS{alertname="SignoffProposalsExpired", alertstate="firing"}
        exp_samples: []
      - eval_time: 11m # one more
        expr: ALERTS{alertname="SignoffProposalsExpired", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffProposalsExpired", alertstate="firing", job="signoff", severity="warning", action="refund"}'
            value: 1
      - eval_time: 30m # it has left the window
        expr: ALERTS{alertname="SignoffProposalsExpired", alertstate="firing"}
        exp_samples: []

  - name: An unknown outcome that lasts
    interval: 1m
    input_series:
      - series: 'signoff_unknown_proposals{job="signoff", instance="api"}'
        values: 0 1 1 0 2 2 2 2 0
      - series: 'signoff_unknown_proposals{job="signoff", instance="worker"}'
        values: 0 1 1 0 2 2 2 2 0
    promql_expr_test:
      - eval_time: 2m # a lookup resolves this one
        expr: ALERTS{alertname="SignoffUnknownOutcome", alertstate="firing"}
        exp_samples: []
      - eval_time: 6m # these last
        expr: ALERTS{alertname="SignoffUnknownOutcome", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffUnknownOutcome", alertstate="firing", job="signoff", severity="critical"}'
            value: 1
      - eval_time: 8m # settled
        expr: ALERTS{alertname="SignoffUnknownOutcome", alertstate="firing"}
        exp_samples: []
    alert_rule_test:
      - eval_time: 6m # two replicas don't double the figure
        alertname: SignoffUnknownOutcome
        exp_alerts:
          - exp_labels: {job: signoff, severity: critical}
            exp_annotations:
              summary: 2 proposals may or may not have had their effect
              runbook_url: deploy/runbook.md#signoffunknownoutcome

  - name: A contradiction
    interval: 1m
    input_series:
      - series: 'signoff_contradictions_total{job="signoff", instance="worker"}'
        values: 3x4 0x4 1x70
    promql_expr_test:
      - eval_time: 9m # an old count, a restart are no news
        expr: ALERTS{alertname="SignoffContradiction", alertstate="firing"}
        exp_samples: []
      - eval_time: 11m # one more
        expr: ALERTS{alertname="SignoffContradiction", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffContradiction", alertstate="firing", job="signoff", severity="critical"}'
            value: 1
      - eval_time: 75m # it has left the window
        expr: ALERTS{alertname="SignoffContradiction", alertstate="firing"}
        exp_samples: []

  - name: An action that ran with a critical alert
    interval: 1m
    input_series:
      - series: 'signoff_alerts_total{job="signoff", instance="worker", severity="critical"}'
        values: 3x4 0x4 1x70
      - series: 'signoff_alerts_total{job="signoff", instance="worker", severity="info"}'
        values: 0+1x80
    promql_expr_test:
      - eval_time: 9m # an old count, a restart and other labels are no news
        expr: ALERTS{alertname="SignoffCriticalAlert", alertstate="firing"}
        exp_samples: []
      - eval_time: 11m # one more
        expr: ALERTS{alertname="SignoffCriticalAlert", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffCriticalAlert", alertstate="firing", job="signoff", severity="critical"}'
            value: 1
      - eval_time: 30m # it has left the window
        expr: ALERTS{alertname="SignoffCriticalAlert", alertstate="firing"}
        exp_samples: []

  - name: A refused self-approval
    interval: 1m
    input_series:
      - series: 'signoff_refusals_total{job="signoff", instance="worker", code="self_approval"}'
        values: 3x4 0x4 1x70
      - series: 'signoff_refusals_total{job="signoff", instance="worker", code="digest_mismatch"}'
        values: 0+1x80
    promql_expr_test:
      - eval_time: 9m # an old count, a restart and other labels are no news
        expr: ALERTS{alertname="SignoffSelfApprovalRefused", alertstate="firing"}
        exp_samples: []
      - eval_time: 11m # one more
        expr: ALERTS{alertname="SignoffSelfApprovalRefused", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffSelfApprovalRefused", alertstate="firing", job="signoff", severity="warning"}'
            value: 1
      - eval_time: 30m # it has left the window
        expr: ALERTS{alertname="SignoffSelfApprovalRefused", alertstate="firing"}
        exp_samples: []

  - name: A failed delivery
    interval: 1m
    input_series:
      - series: 'signoff_delivery_failures_total{job="signoff", instance="worker", channel="mail"}'
        values: 3x4 0x4 1x70
    promql_expr_test:
      - eval_time: 9m # an old count, a restart are no news
        expr: ALERTS{alertname="SignoffDeliveryFailed", alertstate="firing"}
        exp_samples: []
      - eval_time: 11m # one more
        expr: ALERTS{alertname="SignoffDeliveryFailed", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffDeliveryFailed", alertstate="firing", job="signoff", severity="warning", channel="mail"}'
            value: 1
      - eval_time: 30m # it has left the window
        expr: ALERTS{alertname="SignoffDeliveryFailed", alertstate="firing"}
        exp_samples: []

  - name: One queue without workers
    interval: 1m
    input_series:
      - series: 'signoff_workers{job="signoff", instance="api", task_queue="signoff"}'
        values: 2x8
      - series: 'signoff_workers{job="signoff", instance="api", task_queue="payments"}'
        values: 1 0 0 1 0 0 0 0 1
    promql_expr_test:
      - eval_time: 2m # a restart
        expr: ALERTS{alertname="SignoffNoWorker", alertstate="firing"}
        exp_samples: []
      - eval_time: 6m # it stays away
        expr: ALERTS{alertname="SignoffNoWorker", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffNoWorker", alertstate="firing", job="signoff", severity="critical", task_queue="payments"}'
            value: 1
      - eval_time: 8m # back
        expr: ALERTS{alertname="SignoffNoWorker", alertstate="firing"}
        exp_samples: []

  - name: A broken edit in one process
    interval: 1m
    input_series:
      - series: 'signoff_config_ok{job="signoff", instance="api"}'
        values: 1x8
      - series: 'signoff_config_ok{job="signoff", instance="worker"}'
        values: 1 0 0 1 0 0 0 0 1
    promql_expr_test:
      - eval_time: 2m # mended in time
        expr: ALERTS{alertname="SignoffConfigBroken", alertstate="firing"}
        exp_samples: []
      - eval_time: 6m # left broken
        expr: ALERTS{alertname="SignoffConfigBroken", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffConfigBroken", alertstate="firing", job="signoff", severity="warning", instance="worker"}'
            value: 1
      - eval_time: 8m # mended
        expr: ALERTS{alertname="SignoffConfigBroken", alertstate="firing"}
        exp_samples: []

  - name: One process without the ledger
    interval: 1m
    input_series:
      - series: 'signoff_config_ok{job="signoff", instance="api"}'
        values: 1x8
      - series: 'signoff_config_ok{job="signoff", instance="worker"}'
        values: 1x8
      - series: 'signoff_pending_proposals{job="signoff", instance="api"}'
        values: 0x8
      - series: 'signoff_pending_proposals{job="signoff", instance="worker"}'
        values: 0 0 0 0 stale _ _ _ 0
    promql_expr_test:
      - eval_time: 3m # an empty queue
        expr: ALERTS{alertname="SignoffLedgerUnreachable", alertstate="firing"}
        exp_samples: []
      - eval_time: 6m # no figure
        expr: ALERTS{alertname="SignoffLedgerUnreachable", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffLedgerUnreachable", alertstate="firing", job="signoff", severity="critical", instance="worker"}'
            value: 1
      - eval_time: 8m # back
        expr: ALERTS{alertname="SignoffLedgerUnreachable", alertstate="firing"}
        exp_samples: []

  - name: Only workers are left
    interval: 1m
    input_series:
      - series: 'signoff_api{job="signoff", instance="api"}'
        values: 1x3 stale
      - series: 'signoff_config_ok{job="signoff", instance="worker"}'
        values: 1x8 stale
    promql_expr_test:
      - eval_time: 3m
        expr: ALERTS{alertname="SignoffNoApi", alertstate="firing"}
        exp_samples: []
      - eval_time: 7m
        expr: ALERTS{alertname="SignoffNoApi", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffNoApi", alertstate="firing", job="signoff", severity="critical"}'
            value: 1
      - eval_time: 10m # with no process at all, SignoffDown says it
        expr: ALERTS{alertname="SignoffNoApi", alertstate="firing"}
        exp_samples: []

  - name: Nothing to scrape
    interval: 1m
    input_series:
      - series: 'signoff_config_ok{job="signoff", instance="api"}'
        values: 1 stale
      - series: 'signoff_config_ok{job="signoff", instance="worker"}'
        values: 1x4 stale
    promql_expr_test:
      - eval_time: 4m # one process is left
        expr: ALERTS{alertname="SignoffDown", alertstate="firing"}
        exp_samples: []
      - eval_time: 7m # none is
        expr: ALERTS{alertname="SignoffDown", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffDown", alertstate="firing", job="signoff", severity="critical"}'
            value: 1

  - name: Deliveries that wait
    interval: 1m
    input_series:
      - series: 'signoff_oldest_delivery_age_seconds{job="signoff", instance="worker", queue="webhook erp"}'
        values: 0+60x12 0
    promql_expr_test:
      - eval_time: 10m # not yet
        expr: ALERTS{alertname="SignoffDeliveriesLate", alertstate="firing"}
        exp_samples: []
      - eval_time: 11m
        expr: ALERTS{alertname="SignoffDeliveriesLate", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffDeliveriesLate", alertstate="firing", job="signoff", severity="warning", queue="webhook erp"}'
            value: 1
      - eval_time: 13m # it is over
        expr: ALERTS{alertname="SignoffDeliveriesLate", alertstate="firing"}
        exp_samples: []

  - name: Proposals on hold
    interval: 1m
    input_series:
      - series: 'signoff_held_proposals{job="signoff", instance="worker", action="refund", reason="action_busy"}'
        values: 5x11 0x5
      - series: 'signoff_held_proposals{job="signoff", instance="worker", action="refund", reason="paused"}'
        values: 9x20
    promql_expr_test:
      - eval_time: 9m # not yet
        expr: ALERTS{alertname="SignoffProposalsHeld", alertstate="firing"}
        exp_samples: []
      - eval_time: 10m
        expr: ALERTS{alertname="SignoffProposalsHeld", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffProposalsHeld", alertstate="firing", job="signoff", severity="warning", action="refund", reason="action_busy"}'
            value: 1
      - eval_time: 15m # it is over
        expr: ALERTS{alertname="SignoffProposalsHeld", alertstate="firing"}
        exp_samples: []

  - name: A hook that keeps failing
    interval: 1m
    input_series:
      - series: 'signoff_hook_failing{job="signoff", instance="worker", action="refund", hook="inspect"}'
        values: 1 0 1 1 1 0
    promql_expr_test:
      - eval_time: 3m # brief failures are no news
        expr: ALERTS{alertname="SignoffHookFailing", alertstate="firing"}
        exp_samples: []
      - eval_time: 4m
        expr: ALERTS{alertname="SignoffHookFailing", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffHookFailing", alertstate="firing", job="signoff", severity="critical", action="refund", hook="inspect"}'
            value: 1
      - eval_time: 5m # it is over
        expr: ALERTS{alertname="SignoffHookFailing", alertstate="firing"}
        exp_samples: []

  - name: A sender past its limit
    interval: 1m
    input_series:
      - series: 'signoff_rate_limited_total{job="signoff", instance="worker", limit="checks"}'
        values: 0+10x15 150x10
    promql_expr_test:
      - eval_time: 9m # not yet
        expr: ALERTS{alertname="SignoffSenderLimited", alertstate="firing"}
        exp_samples: []
      - eval_time: 12m
        expr: ALERTS{alertname="SignoffSenderLimited", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffSenderLimited", alertstate="firing", job="signoff", severity="warning", limit="checks"}'
            value: 1
      - eval_time: 22m # it is over
        expr: ALERTS{alertname="SignoffSenderLimited", alertstate="firing"}
        exp_samples: []

  - name: A ledger that takes no writes
    interval: 1m
    input_series:
      - series: 'signoff_ledger_read_only{job="signoff", instance="worker"}'
        values: 1 0 1 1 1 0
    promql_expr_test:
      - eval_time: 3m # a quick failover is no news
        expr: ALERTS{alertname="SignoffLedgerReadOnly", alertstate="firing"}
        exp_samples: []
      - eval_time: 4m
        expr: ALERTS{alertname="SignoffLedgerReadOnly", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffLedgerReadOnly", alertstate="firing", job="signoff", severity="critical"}'
            value: 1
      - eval_time: 5m # it is over
        expr: ALERTS{alertname="SignoffLedgerReadOnly", alertstate="firing"}
        exp_samples: []

  - name: A broker that is down
    interval: 1m
    input_series:
      - series: 'signoff_broker_up{job="signoff", broker="orders", destination="in"}'
        values: 1 1 0 0 0 1
    promql_expr_test:
      - eval_time: 3m # not yet
        expr: ALERTS{alertname="SignoffBrokerDown", alertstate="firing"}
        exp_samples: []
      - eval_time: 4m
        expr: ALERTS{alertname="SignoffBrokerDown", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffBrokerDown", alertstate="firing", job="signoff", severity="warning", broker="orders", destination="in"}'
            value: 1
      - eval_time: 5m # it is over
        expr: ALERTS{alertname="SignoffBrokerDown", alertstate="firing"}
        exp_samples: []

  - name: A dead letter
    interval: 1m
    input_series:
      - series: 'signoff_broker_messages_total{job="signoff", broker="orders", destination="in", outcome="dead_letter"}'
        values: 0 0 1+0x15
    promql_expr_test:
      - eval_time: 1m # not yet
        expr: ALERTS{alertname="SignoffDeadLetters", alertstate="firing"}
        exp_samples: []
      - eval_time: 3m
        expr: ALERTS{alertname="SignoffDeadLetters", alertstate="firing"}
        exp_samples:
          - labels: 'ALERTS{alertname="SignoffDeadLetters", alertstate="firing", job="signoff", severity="warning", broker="orders", destination="in"}'
            value: 1
      - eval_time: 14m # it is over
        expr: ALERTS{alertname="SignoffDeadLetters", alertstate="firing"}
        exp_samples: []
