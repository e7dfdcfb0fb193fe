{{/* A Deployment, its Service and its disruption budget. Takes root, component and own (its values). */}}
{{- define "signoff.component" -}}
{{- $api := eq .component "api" -}}
{{- $port := ternary 8400 8401 $api -}}
{{- $name := printf "%s-%s" (include "signoff.name" .root) .component -}}
{{- $component := dict "app.kubernetes.io/component" .component -}}
{{- $selector := merge (include "signoff.selector" .root | fromYaml) $component | toJson -}}
{{- $labels := merge (include "signoff.labels" .root | fromYaml) $component | toJson -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  replicas: {{ .own.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        {{- /* Not the policy: running processes follow it. */}}
        checksum/config: {{ list .root.Values.config .root.Values.files | toJson | sha256sum | quote }}
        {{- with .root.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- /* A worker finishes its attempts for up to 25 s. */}}
      terminationGracePeriodSeconds: {{ ternary 25 40 $api }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $selector }}
      {{- include "signoff.pod" (dict "root" .root "configMap" (include "signoff.name" .root) "signs" $api) | nindent 6 }}
      containers:
        - name: signoff
          args:
            - {{ ternary "api" "worker" $api }}
            - --host
            - 0.0.0.0
            - --port
            - {{ quote $port }}
            {{- range .own.taskQueues }}
            - --task-queue
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- /* Reads work without Temporal or workers, so their absence must not empty the Service. */}}
          readinessProbe:
            httpGet: {path: "/readyz?only=ledger", port: http}
            timeoutSeconds: 5
          {{- if $api }}
          {{- /* Requests still arrive until every proxy has heard that the pod is going. */}}
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          {{- include "signoff.container" (dict "root" .root "own" .own "signs" $api) | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  {{- if not $api }}
  clusterIP: None
  {{- end }}
  selector: {{ $selector }}
  ports:
    - {name: http, port: {{ $port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ $selector }}
{{- end }}
