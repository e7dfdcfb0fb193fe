# The example shop. `signoff dev` starts the shop and sets the two variables.
policy: policy.yaml

people:
  lead: {roles: [support_lead], email: lead@example.com, time_zone: Europe/Berlin, daily_budget: 10}
  manager: {roles: [support_manager, operator], email: manager@example.com}
services:
  agent: {}

actions_from: [signoff.shop.mail] # send_email, in Python

actions:
  refund:
    args:
      type: object
      required: [order_id, amount_minor, currency]
      additionalProperties: false
      properties:
        order_id: {type: string, maxLength: 64}
        amount_minor: {type: integer, minimum: 1}
        currency: {type: string, pattern: "^[A-Z]{3}$"}
    facts:
      type: object
      required: [refundable_minor, refunds]
      properties:
        refundable_minor: {type: integer}
        refunds: {type: integer}
    money: {amount_minor: currency, paid_minor: currency, refunded_minor: currency, refundable_minor: currency}
    idempotent: true
    http:
      inspect: ${SIGNOFF_SHOP_URL}/hooks/refund/inspect
      execute: ${SIGNOFF_SHOP_URL}/hooks/refund/execute
      lookup: ${SIGNOFF_SHOP_URL}/hooks/lookup
      secret: ${SIGNOFF_SHOP_SECRET}

  close_ticket:
    args:
      type: object
      required: [ticket_id]
      additionalProperties: false
      properties:
        ticket_id: {type: string, maxLength: 64}
        resolution: {enum: [solved, duplicate, no_reply], default: solved}
    facts:
      type: object
      required: [customer_waiting]
      properties:
        customer_waiting: {type: boolean}
    idempotent: true
    http:
      inspect: ${SIGNOFF_SHOP_URL}/hooks/close_ticket/inspect
      execute: ${SIGNOFF_SHOP_URL}/hooks/close_ticket/execute
      lookup: ${SIGNOFF_SHOP_URL}/hooks/lookup
      secret: ${SIGNOFF_SHOP_SECRET}
