{{ include "signoff.component" (dict "root" . "component" "worker" "own" .Values.worker) }}
{{- range $name, $pool := .Values.pools }}
{{- if not $pool.taskQueues }}
{{- fail (printf "pools.%s.taskQueues is required" $name) }}
{{- end }}
{{- $own := pick $.Values.worker "replicas" "resources" }}
{{- range $key, $value := $pool }}
{{- $_ := set $own $key $value }}
{{- end }}
---
{{ include "signoff.component" (dict "root" $ "component" (printf "worker-%s" $name) "own" $own) }}
{{- end }}
