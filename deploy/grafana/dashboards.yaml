apiVersion: 1
providers:
  - name: signoff
    type: file
    options: {path: /etc/grafana/dashboards}
