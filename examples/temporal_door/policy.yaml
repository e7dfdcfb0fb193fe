- action: refund
  effect: require_approval
  approver_role: support_lead
