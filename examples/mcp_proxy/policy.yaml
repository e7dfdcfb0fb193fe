- action: refund
  when: amount_minor <= 5000
  effect: allow
- action: refund
  effect: require_approval
  approver_role: support_lead
