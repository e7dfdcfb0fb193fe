{{ include "signoff.component" (dict "root" . "component" "api" "own" .Values.api) }}
