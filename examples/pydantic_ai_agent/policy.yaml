- action: refund
  when: amount_minor <= 5000
  effect: allow
- action: refund
  when: amount_minor <= 100000
  effect: require_approval
  approver_role: support_lead
