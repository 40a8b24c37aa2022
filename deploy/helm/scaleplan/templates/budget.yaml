{{- with .Values.podDisruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "scaleplan.metadata" $ | nindent 2 }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- /* The API server takes only one of the two, and maxUnavailable is there by default. */}}
  {{- omit . "annotations" "selector" (ternary "minAvailable" "maxUnavailable" (kindIs "invalid" .minAvailable)) | toYaml | nindent 2 }}
  selector:
    matchLabels:
      {{- include "scaleplan.labels" $ | nindent 6 }}
{{- end }}
