# A config for separate API and worker processes. Add your people and actions, and their rules in policy.yaml.
deployment: production
policy: policy.yaml
public_url: ${SIGNOFF_PUBLIC_URL} # where people reach the inbox
ledger: ${SIGNOFF_LEDGER_URL} # postgresql://user:password@host/database

signing_key: /etc/signoff-key/api.key # only the API reads it
sign_old_tokens: false # unless you upgrade from the first release; see backups.md
api_keys:
  - public_key: ${SIGNOFF_API_PUBLIC_KEY}

people:
  lead: {roles: [support_lead]}
  manager: {roles: [support_manager, operator]}
services:
  agent: {}
