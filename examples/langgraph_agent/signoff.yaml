policy: policy.yaml
people:
  lead: {roles: [support_lead]}
services:
  agent: {}
actions:
  refund: # it has no `execute`, so the agent's tool runs it
    args:
      type: object
      required: [order_id, amount_minor]
      additionalProperties: false
      properties:
        order_id: {type: string}
        amount_minor: {type: integer, minimum: 1}
