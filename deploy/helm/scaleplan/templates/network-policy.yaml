{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "scaleplan.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "scaleplan.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from: {{ .Values.networkPolicy.from | default (list (dict "podSelector" dict)) | toJson }}
{{- end }}
