{{- with .Values.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "scaleplan.metadata" $ | nindent 2 }}
spec:
  {{- toYaml . | nindent 2 }}
  selector:
    matchLabels:
      {{- include "scaleplan.labels" $ | nindent 6 }}
{{- end }}
