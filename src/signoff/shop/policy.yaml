# The first matching rule wins; no match denies. Amounts are in minor units: 5000 is 50.00 RUB.

- name: old evidence
  action: refund
  when: >-
    amount_minor <= 100000 and currency == "RUB"
    and evidence.exists(e, type(e) == map and has(e.observed_at)
                           and now - timestamp(e.observed_at) > duration("24h"))
  effect: require_approval
  approver_role: support_lead
  remind_after: 5m
  escalate: [{after: 10m, to: support_manager}]
  message: Its evidence is more than a day old.

- name: small refund
  action: refund
  when: amount_minor <= 5000 and currency == "RUB"
  effect: allow
  limit: {count: 3, per: 24h, by: order_id} # the fourth goes to the next rule

- name: refund
  action: refund
  when: amount_minor <= 100000 and currency == "RUB"
  effect: require_approval
  approver_role: support_lead
  remind_after: 5m
  escalate: [{after: 10m, to: support_manager}]
  expires_in: 30m
  adjustable: {amount_minor: lower}

- name: large refund
  action: refund
  effect: deny
  message: Larger refunds go through finance.

- name: personal data leaving the shop
  action: send_email
  when: size(facts.external_domains) > 0 and size(facts.personal_data) > 0
  effect: deny
  message: Card, passport and phone numbers are never mailed outside the shop.

- name: mail that needs a look
  action: send_email
  when: size(facts.external_domains) > 0 or size(attachments) > 0 or size(facts.personal_data) > 0
  effect: require_approval
  approver_role: support_lead
  escalate: [{after: 10m, to: support_manager}]

- name: internal mail
  action: send_email
  effect: allow

- name: duplicate ticket
  action: close_ticket
  when: resolution == "duplicate" and not facts.customer_waiting
  effect: allow
  graded: true # the agent's own confidence decides whether the lead hears of it, or is asked
  approver_role: support_lead
  escalate: [{after: 10m, to: support_manager}]
  audit: 0.1

- name: answered ticket
  action: close_ticket
  when: not facts.customer_waiting
  effect: allow

- name: waiting customer
  action: close_ticket
  effect: require_approval
  approver_role: support_lead
  message: The customer is still waiting for an answer.
