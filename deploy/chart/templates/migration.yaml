{{- $name := printf "%s-migrate" (include "signoff.name" .) -}}
# A copy of its own: hooks run before the release's ConfigMap is made or changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "signoff.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{- include "signoff.files" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "signoff.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: {{ .Values.migration.deadlineSeconds }}
  template:
    metadata:
      labels: {{- include "signoff.labels" . | nindent 8 }}
        app.kubernetes.io/component: migrate
      {{- with .Values.migration.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      restartPolicy: Never
      {{- include "signoff.pod" (dict "root" . "configMap" $name) | nindent 6 }}
      containers:
        - name: signoff
          args: [migrate{{ if .Values.migration.restored }}, --restored{{ end }}]
          {{- include "signoff.container" (dict "root" . "own" .Values.migration) | nindent 10 }}
