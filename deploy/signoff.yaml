# A config for separate API and worker processes. Add your people and actions, and a policy.yaml beside it.
deployment: production
policy: policy.yaml
ledger: ${SIGNOFF_LEDGER_URL} # postgresql://user:password@host/database

signing_key: /run/secrets/signoff-api.key # only the API reads it
api_keys:
  - public_key: ${SIGNOFF_API_PUBLIC_KEY}

people:
  lead: {roles: [support_lead]}
  manager: {roles: [support_manager, operator]}
services:
  agent: {}
