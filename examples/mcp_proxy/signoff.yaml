policy: policy.yaml
actions_from: [actions.yaml]
people:
  lead: {roles: [support_lead]}
  manager: {roles: [operator]}
services:
  agent: {}
