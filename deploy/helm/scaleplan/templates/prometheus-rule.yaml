{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "scaleplan.name" . }}
  namespace: {{ .Values.prometheusRule.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "scaleplan.allLabels" (list . .Values.prometheusRule.additionalLabels) | nindent 4 }}
spec:
  groups:
    - name: {{ include "scaleplan.name" . }}
      {{- with .Values.prometheusRule.interval }}
      interval: {{ . }}
      {{- end }}
      rules:
        {{- tpl (toYaml .Values.prometheusRule.rules) . | nindent 8 }}
{{- end }}
