# Cents. facts.refund_minor is negative where the customer pays more.

- name: above the support desk's authority
  action: "*"
  when: facts.refund_minor > 400000
  effect: deny
  message: Refunds above $4,000 go through finance.

- name: address within the state
  action: [modify_pending_order_address, modify_user_address]
  when: not facts.other_state
  effect: allow

- name: small refund or charge
  action:
    - cancel_pending_order
    - return_delivered_order_items
    - exchange_delivered_order_items
    - modify_pending_order_items
  when: facts.refund_minor >= -2000 and facts.refund_minor <= 25000
  effect: allow

- name: everything else
  action: "*"
  effect: require_approval
  approver_role: support_lead
