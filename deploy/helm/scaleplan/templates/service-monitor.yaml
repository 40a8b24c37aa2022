{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "scaleplan.name" . }}
  namespace: {{ .Values.serviceMonitor.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "scaleplan.allLabels" (list . .Values.serviceMonitor.labels .Values.serviceMonitor.selector) | nindent 4 }}
  {{- with .Values.serviceMonitor.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  namespaceSelector: {matchNames: [{{ .Release.Namespace | quote }}]}
  selector:
    matchLabels:
      {{- include "scaleplan.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- range $field := list "relabelings" "metricRelabelings" }}
      {{- with get $.Values.serviceMonitor $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if and (eq .Values.mode "service") .Values.service.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "scaleplan.name" . }}.{{ .Release.Namespace }}.svc
        ca: {secret: {name: {{ .Values.service.tlsSecret | quote }}, key: ca.crt}}
      {{- end }}
{{- end }}
