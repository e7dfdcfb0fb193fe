#!/bin/sh
# Makes what compose.yaml needs: config/, the API's key, and .env with random passwords. Needs `signoff` on PATH.
set -eu
cd "$(dirname "$0")"

if [ -e .env ]; then
  echo "$PWD/.env exists already; new passwords would lock the services out of their databases." >&2
  exit 1
fi

# The containers run as other users than you, so what they mount must be readable by all.
umask 022
[ -d config ] || { mkdir config && cp signoff.yaml policy.yaml config/; }
[ -d secrets ] || mkdir -m 700 secrets
[ -e secrets/api.key ] || signoff key create secrets/api.key >/dev/null
chmod 644 secrets/api.key # on the host, its folder keeps others out
public_key=$(signoff key show secrets/api.key)

password() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
umask 077
cat >.env <<END
SIGNOFF_API_PUBLIC_KEY=$public_key
SIGNOFF_PUBLIC_URL=http://127.0.0.1:8400
LEDGER_PASSWORD=$(password)
TEMPORAL_DB_PASSWORD=$(password)
GRAFANA_PASSWORD=$(password)
END
echo "Wrote config/, secrets/api.key and .env in $PWD. Next, there: docker compose up --build --detach"
