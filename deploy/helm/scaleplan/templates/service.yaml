{{- $sidecar := eq .Values.mode "sidecar" -}}
{{- if .Values.service.create }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "scaleplan.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "scaleplan.allLabels" (list . .Values.service.labels) | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    {{- include "scaleplan.labels" . | nindent 4 }}
  ports: [{name: http, port: {{ ternary .Values.service.servicePort .Values.service.port $sidecar }}, targetPort: http}]
{{- end }}
{{- if not (or $sidecar .Values.service.tokenSecret) }}
{{- $name := printf "%s-token" (include "scaleplan.name" .) }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) (lookup "v1" "Secret" .Release.Namespace $name) | quote }}
{{- end }}
