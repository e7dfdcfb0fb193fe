apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "signoff.name" . }}
  labels: {{- include "signoff.labels" . | nindent 4 }}
data: {{- include "signoff.files" . | nindent 2 }}
