# Signoff on one machine. Run ./prepare.sh first; see containers.md.
name: signoff

x-signoff: &signoff
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [ledger, temporal, metrics]
  # The folder, since a mounted file doesn't follow an editor that replaces it.
  volumes: ["./config:/etc/signoff:ro"]
  environment:
    SIGNOFF_LEDGER_URL: postgresql://signoff:${LEDGER_PASSWORD:?run ./prepare.sh}@ledger:5432/signoff
    SIGNOFF_API_PUBLIC_KEY: ${SIGNOFF_API_PUBLIC_KEY:?run ./prepare.sh}
    SIGNOFF_PUBLIC_URL: ${SIGNOFF_PUBLIC_URL:?run ./prepare.sh}
    TEMPORAL_ADDRESS: temporal:7233

x-after-migration: &after-migration
  migrate: {condition: service_completed_successfully}
  temporal: {condition: service_healthy}

x-checks: &checks {interval: 10s, timeout: 5s, retries: 3, start_period: 2m}

x-postgres: &postgres
  image: postgres:15-bookworm
  restart: unless-stopped
  healthcheck:
    <<: *checks
    # Over TCP: while it creates the database, it answers on its socket alone.
    test: [CMD-SHELL, "pg_isready --host 127.0.0.1 --username $$POSTGRES_USER"]

services:
  migrate:
    <<: *signoff
    command: [migrate]
    env_file: [{path: secrets/all.env, required: false}]
    depends_on:
      ledger: {condition: service_healthy}

  api:
    <<: *signoff
    command: [api, --host, 0.0.0.0, --port, "8400"]
    env_file: [{path: secrets/all.env, required: false}, {path: secrets/api.env, required: false}]
    secrets: [{source: api-key, target: /etc/signoff-key/api.key}]
    ports: ["127.0.0.1:8400:8400"]
    depends_on: *after-migration
    restart: unless-stopped
    stop_grace_period: 20s
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/readyz')"]

  worker:
    <<: *signoff
    command: [worker, --host, 0.0.0.0, --port, "8401"]
    env_file: [{path: secrets/all.env, required: false}, {path: secrets/worker.env, required: false}]
    depends_on: *after-migration
    restart: unless-stopped
    stop_grace_period: 40s # it finishes its attempts for up to 25 s
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8401/readyz')"]

  ledger:
    <<: *postgres
    environment:
      POSTGRES_USER: signoff
      POSTGRES_DB: signoff
      POSTGRES_PASSWORD: ${LEDGER_PASSWORD:?run ./prepare.sh}
    volumes: ["ledger:/var/lib/postgresql/data"]
    networks: [ledger]

  # A server of its own, so that Temporal's password opens no ledger.
  temporal-db:
    <<: *postgres
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:?run ./prepare.sh}
    volumes: ["temporal:/var/lib/postgresql/data"]
    networks: [temporal]

  temporal:
    image: temporalio/auto-setup:1.29.7
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: temporal-db
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?run ./prepare.sh}
      DEFAULT_NAMESPACE_RETENTION: 720h
    networks: [temporal] # only one: it listens on a single address
    depends_on:
      temporal-db: {condition: service_healthy}
    healthcheck:
      <<: *checks
      # The namespace is made some time after the port opens.
      test: [CMD, temporal, operator, namespace, describe, --namespace, default, --address, "temporal:7233"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./chart/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    networks: [metrics]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./prepare.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/signoff.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/signoff.yaml:ro
      - ./chart/files/dashboard.json:/etc/grafana/dashboards/signoff.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    networks: [metrics]

secrets:
  api-key: {file: secrets/api.key}

networks: {ledger: {}, temporal: {}, metrics: {}}

volumes: {ledger: {}, temporal: {}, prometheus: {}, grafana: {}}
