global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: signoff # the alert rules select this name
    # Compose's DNS gives every replica, and each has counters of its own.
    dns_sd_configs:
      - {names: [api], type: A, port: 8400, refresh_interval: 10s}
      - {names: [worker], type: A, port: 8401, refresh_interval: 10s}
