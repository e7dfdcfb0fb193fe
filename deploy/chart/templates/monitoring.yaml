{{- $labels := include "signoff.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "signoff.name" . }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels $labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "signoff.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.token }}
      authorization: {type: Bearer, credentials: {{ toJson . }}}
      {{- end }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "signoff.job" . | quote }}}
{{- end }}
{{- if .Values.rules.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace `job="signoff"` (printf "job=%q" (include "signoff.job" .)) }}
{{- with .Values.rules.runbookUrl }}
{{- $rules = replace "deploy/runbook.md" . $rules }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "signoff.name" . }}
  labels: {{ merge (dict) .Values.rules.labels $labels | toJson }}
spec: {{- $rules | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "signoff.name" . }}-dashboard
  labels: {{ merge (dict) .Values.dashboard.labels $labels | toJson }}
data:
  signoff.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
