- name: disputed
  action: refund
  when: facts.disputed
  effect: deny
  message: A disputed charge is settled through the dispute.

- name: small
  action: refund
  when: amount <= 5000 and currency == "usd"
  effect: allow
  limit: {count: 3, per: 24h, by: charge}

- name: the rest
  action: refund
  effect: require_approval
  approver_role: support_lead
