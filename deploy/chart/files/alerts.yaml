# Gauges are the same on every replica, so take their max. A counter moves in one process, so take the sum.
# The chart puts its own job's name into every selector.
groups:
  - name: signoff
    rules:
      - alert: SignoffSlaAtRisk
        expr: max by (job) (signoff_at_risk_proposals{job="signoff"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pending proposals have under a fifth of their time left"
          runbook_url: deploy/runbook.md#signoffslaatrisk

      - alert: SignoffProposalsExpired
        expr: sum by (job, action) (increase(signoff_proposals_total{job="signoff", status="expired"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Proposals for {{ $labels.action }} expired"
          runbook_url: deploy/runbook.md#signoffproposalsexpired

      - alert: SignoffUnknownOutcome
        expr: max by (job) (signoff_unknown_proposals{job="signoff"}) > 0
        for: 2m # a lookup may still resolve it
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} proposals may or may not have had their effect"
          runbook_url: deploy/runbook.md#signoffunknownoutcome

      - alert: SignoffContradiction
        expr: sum by (job) (increase(signoff_contradictions_total{job="signoff"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A provider's late answer contradicts how a proposal was closed"
          runbook_url: deploy/runbook.md#signoffcontradiction

      - alert: SignoffCriticalAlert
        expr: sum by (job) (increase(signoff_alerts_total{job="signoff", severity="critical"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A doubtful action ran unasked, as everyone was past their budget"
          runbook_url: deploy/runbook.md#signoffcriticalalert

      - alert: SignoffSelfApprovalRefused
        expr: sum by (job) (increase(signoff_refusals_total{job="signoff", code="self_approval"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Someone tried to decide a proposal that they had a hand in"
          runbook_url: deploy/runbook.md#signoffselfapprovalrefused

      - alert: SignoffDeliveryFailed
        expr: sum by (job, channel) (increase(signoff_delivery_failures_total{job="signoff"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Deliveries by {{ $labels.channel }} failed"
          runbook_url: deploy/runbook.md#signoffdeliveryfailed

      - alert: SignoffDeliveriesLate
        expr: max by (job, queue) (signoff_oldest_delivery_age_seconds{job="signoff"}) > 600
        labels: {severity: warning}
        annotations:
          summary: "Deliveries in the queue {{ $labels.queue }} have waited for over ten minutes"
          runbook_url: deploy/runbook.md#signoffdeliverieslate

      - alert: SignoffProposalsHeld
        expr: max by (job, action, reason) (signoff_held_proposals{job="signoff", reason!="paused"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Proposals for {{ $labels.action }} have been on hold for ten minutes: {{ $labels.reason }}"
          runbook_url: deploy/runbook.md#signoffproposalsheld

      - alert: SignoffHookFailing
        expr: max by (job, action, hook) (signoff_hook_failing{job="signoff"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every call of {{ $labels.action }}'s {{ $labels.hook }} hook fails"
          runbook_url: deploy/runbook.md#signoffhookfailing

      - alert: SignoffSenderLimited
        expr: sum by (job, limit) (increase(signoff_rate_limited_total{job="signoff"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A sender keeps going past its limit of {{ $labels.limit }}"
          runbook_url: deploy/runbook.md#signoffsenderlimited

      - alert: SignoffNoWorker
        expr: max by (job, task_queue) (signoff_workers{job="signoff"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker serves the task queue {{ $labels.task_queue }}"
          runbook_url: deploy/runbook.md#signoffnoworker

      - alert: SignoffConfigBroken
        expr: signoff_config_ok{job="signoff"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is ignoring a broken edit to its config or policy"
          runbook_url: deploy/runbook.md#signoffconfigbroken

      - alert: SignoffLedgerUnreachable
        # A process that can't read the ledger leaves its gauges out.
        expr: signoff_config_ok{job="signoff"} unless signoff_pending_proposals{job="signoff"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't read the ledger"
          runbook_url: deploy/runbook.md#signoffledgerunreachable

      - alert: SignoffLedgerReadOnly
        expr: max by (job) (signoff_ledger_read_only{job="signoff"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The ledger takes no writes"
          runbook_url: deploy/runbook.md#signoffledgerreadonly

      - alert: SignoffNoApi
        expr: absent(signoff_api{job="signoff"}) unless absent(signoff_config_ok{job="signoff"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Workers run, but no API does, so nobody can propose or decide"
          runbook_url: deploy/runbook.md#signoffnoapi

      - alert: SignoffDown
        expr: absent(signoff_config_ok{job="signoff"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Signoff process can be scraped, so no other alert can be trusted"
          runbook_url: deploy/runbook.md#signoffdown

      - alert: SignoffBrokerDown
        expr: max by (job, broker, destination) (signoff_broker_up{job="signoff"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No API is connected to a broker's subscription or its events"
          runbook_url: deploy/runbook.md#signoffbrokerdown

      - alert: SignoffDeadLetters
        expr: sum by (job, broker, destination) (increase(signoff_broker_messages_total{job="signoff", outcome="dead_letter"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages from a broker were refused"
          runbook_url: deploy/runbook.md#signoffdeadletters
