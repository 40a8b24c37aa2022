{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "scaleplan.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.serviceMonitor.labels }}
    {{ $key }}: {{ $value | quote }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "scaleplan.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if and (eq .Values.mode "service") .Values.service.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "scaleplan.name" . }}.{{ .Release.Namespace }}.svc
        ca: {secret: {name: {{ .Values.service.tlsSecret | quote }}, key: ca.crt}}
      {{- end }}
{{- end }}
