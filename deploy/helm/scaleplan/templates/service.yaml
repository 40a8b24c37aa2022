{{- $sidecar := eq .Values.mode "sidecar" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "scaleplan.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "scaleplan.labels" . | nindent 4 }}
  ports: [{name: http, port: {{ ternary 8085 .Values.service.port $sidecar }}, targetPort: http}]
{{- if not (or $sidecar .Values.service.tokenSecret) }}
{{- $name := printf "%s-token" (include "scaleplan.name" .) }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) (lookup "v1" "Secret" .Release.Namespace $name) | quote }}
{{- end }}
