policy: policy.yaml
people:
  lead: {roles: [support_lead]}
services:
  agent: {}
actions_from: [retail_actions]
