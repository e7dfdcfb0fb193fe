{{/* Short enough to leave room for a component's name. */}}
{{- define "signoff.name" -}}
{{- ternary .Release.Name (printf "%s-signoff" .Release.Name) (contains "signoff" .Release.Name) | trunc 36 | trimSuffix "-" -}}
{{- end }}

{{/* Prometheus's `job`, which keeps one installation's alerts apart from another's. */}}
{{- define "signoff.job" -}}
{{ .Release.Namespace }}/{{ include "signoff.name" . }}
{{- end }}

{{- define "signoff.selector" -}}
app.kubernetes.io/name: signoff
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "signoff.labels" -}}
{{ include "signoff.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "signoff.files" -}}
signoff.yaml: {{ required "config is required: --set-file config=signoff.yaml" .Values.config | toJson }}
policy.yaml: {{ required "policy is required: --set-file policy=policy.yaml" .Values.policy | toJson }}
{{- range $name, $text := .Values.files }}
{{ $name | quote }}: {{ $text | toJson }}
{{- end }}
{{- end }}

{{- define "signoff.publicUrl" -}}
{{- if and .Values.ingress.enabled (not .Values.publicUrl) -}}
https://{{ required "ingress.host is required" .Values.ingress.host }}
{{- else -}}
{{ required "publicUrl is required, unless there is an ingress" .Values.publicUrl }}
{{- end }}
{{- end }}

{{/* What all pods share. Takes root, configMap and signs (whether it gets the API's key). */}}
{{- define "signoff.pod" -}}
{{- $values := .root.Values -}}
automountServiceAccountToken: false
enableServiceLinks: false {{- /* they would set variables that start with SIGNOFF_ and TEMPORAL_ */}}
securityContext: {{ toJson $values.podSecurityContext }}
{{- with $values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
volumes:
  - name: config
    configMap: {name: {{ .configMap }}}
  - name: tmp
    emptyDir: {}
  {{- if .signs }}
  - name: api-key
    secret:
      secretName: {{ required "apiKey.secretName is required" $values.apiKey.secretName | quote }}
      defaultMode: 288 {{- /* 0440 */}}
      items: [{key: {{ quote $values.apiKey.secretKey }}, path: api.key}]
  {{- end }}
  {{- range $values.volumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* What all containers share. Takes root, own (the component's values) and signs. */}}
{{- define "signoff.container" -}}
{{- $values := .root.Values -}}
image: "{{ required "image.repository is required" $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext: {{ toJson $values.securityContext }}
resources: {{ toJson .own.resources }}
env:
  - name: SIGNOFF_LEDGER_URL
    valueFrom:
      secretKeyRef:
        name: {{ required "ledger.secretName is required" $values.ledger.secretName | quote }}
        key: {{ quote $values.ledger.secretKey }}
  - name: SIGNOFF_API_PUBLIC_KEY
    value: {{ required "apiKey.publicKey is required" $values.apiKey.publicKey | quote }}
  - name: SIGNOFF_PUBLIC_URL
    value: {{ include "signoff.publicUrl" .root | quote }}
  - name: TEMPORAL_ADDRESS
    value: {{ required "temporal.address is required" $values.temporal.address | quote }}
  - name: TEMPORAL_NAMESPACE
    value: {{ quote $values.temporal.namespace }}
  {{- range concat $values.env (.own.env | default list) }}
  - {{ toJson . }}
  {{- end }}
{{- with concat $values.envFrom (.own.envFrom | default list) }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts:
  - {name: config, mountPath: /etc/signoff, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if .signs }}
  - {name: api-key, mountPath: /etc/signoff-key, readOnly: true}
  {{- end }}
  {{- range $values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
