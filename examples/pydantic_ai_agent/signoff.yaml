policy: policy.yaml
people:
  lead: {roles: [support_lead]}
  manager: {roles: [operator]}
services:
  agent: {}
actions:
  refund: # no `execute` hook, so the agent's own tool runs it
    args:
      type: object
      required: [order_id, amount_minor]
      additionalProperties: false
      properties:
        order_id: {type: string}
        amount_minor: {type: integer, minimum: 1}
