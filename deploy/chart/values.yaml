image:
  repository: "" # required: where you pushed the image
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # such as [{name: registry}]

# The text of signoff.yaml and policy.yaml; pass them with --set-file. They become a ConfigMap, so write
# each secret as ${NAME}. Helm would change values such as `off` if it read them as YAML.
config: ""
policy: ""
files: {} # more files beside them, such as Python actions: name to text

publicUrl: "" # required, unless there is an ingress: then https://HOST

ledger: # an existing Secret with the postgresql:// URL
  secretName: ""
  secretKey: url

apiKey: # an existing Secret with the file from `signoff key create`, and the public key that it printed
  secretName: ""
  secretKey: api.key
  publicKey: ""

temporal:
  address: "" # required: HOST:PORT
  namespace: default

# For every pod, the migration's too: TEMPORAL_API_KEY, say, or a volume with TLS files.
env: []
envFrom: []
volumes: []
volumeMounts: []
serviceAccountName: "" # an existing one; its token is not mounted
podAnnotations: {}
nodeSelector: {}
tolerations: []

api:
  replicas: 2
  env: []
  envFrom: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

worker: # serves the main task queue
  replicas: 2
  env: []
  envFrom: []
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 1Gi}

# Workers for actions that have a `task_queue`. They take `replicas` and `resources` from `worker` unless
# they set them, but never its `env` or `envFrom`.
#   payments: {taskQueues: [payments], envFrom: [{secretRef: {name: payments}}]}
pools: {}

migration:
  deadlineSeconds: 600
  restored: false # true for the one upgrade that follows a restore; it pauses everything
  podAnnotations: {} # apart from the others', since a sidecar would keep the job from ending
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001 # lets the API read its key
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecretName: "" # leave it empty if the controller has the certificate
  annotations: {}

serviceMonitor: # this and `rules` need the Prometheus Operator
  enabled: false
  interval: 15s
  token: {} # {name: SECRET, key: KEY}, if the config has a `metrics_token`
  labels: {}

rules:
  enabled: false
  runbookUrl: "" # where you publish runbook.md
  labels: {}

dashboard: # a ConfigMap for Grafana's sidecar
  enabled: false
  labels: {grafana_dashboard: "1"}
