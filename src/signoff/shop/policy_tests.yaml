# `signoff policy test` runs these. Each case starts with unused limits, unless it is `after` another.
now: 2030-01-07T12:00:00Z

cases:
  - name: a small refund runs
    action: refund
    args: &small {order_id: A-1, amount_minor: 5000, currency: RUB}
    expect: {effect: allow, rule: small refund}

  - name: the fourth in a day asks
    action: refund
    args: *small
    times: 4
    expect: {effect: require_approval, approver_role: support_lead}

  - name: a day later it runs again
    action: refund
    args: *small
    after: the fourth in a day asks
    now: 2030-01-08T12:00:00Z
    expect: allow

  - name: old evidence asks
    action: refund
    args: *small
    evidence: [{observed_at: "2030-01-05T12:00:00Z"}]
    expect: {effect: require_approval, rule: old evidence}

  - name: a large refund is denied
    action: refund
    args: {order_id: A-1, amount_minor: 100001, currency: RUB}
    expect: {effect: deny, rule: large refund}

  - name: a negative refund is refused
    action: refund
    args: {order_id: A-1, amount_minor: -1, currency: RUB}
    expect: invalid

  - name: a card number never leaves the shop
    action: send_email
    args: &outside {to: [customer@example.org], subject: Your order, body: Hello}
    facts: {external_domains: [example.org], personal_data: [card number]}
    expect: deny

  - name: mail to a customer asks
    action: send_email
    args: *outside
    facts: {external_domains: [example.org], personal_data: []}
    expect: require_approval

  - name: internal mail runs
    action: send_email
    args: {to: [lead@example.com], subject: Stock, body: Hello}
    facts: {external_domains: [], personal_data: []}
    expect: allow

  - name: an unsure agent is asked about a duplicate
    action: close_ticket
    args: {ticket_id: T-1, resolution: duplicate}
    facts: {customer_waiting: false}
    confidence: 0.6
    expect: {effect: require_approval, level: confirm}

  - name: an answered ticket is closed
    action: close_ticket
    args: {ticket_id: T-1}
    facts: {customer_waiting: false}
    expect: {effect: allow, rule: answered ticket}

  - name: a waiting customer asks
    action: close_ticket
    args: {ticket_id: T-1}
    facts: {customer_waiting: true}
    expect: require_approval
