policy: policy.yaml
people:
  lead:
    roles: [support_lead]
    keys:
      - public_key: ${LEAD_PUBLIC_KEY}
services:
  agent:
    keys:
      - public_key: ${AGENT_PUBLIC_KEY}
actions_from: [door_actions]
