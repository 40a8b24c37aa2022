{{- if and (eq .Values.mode "sidecar") (eq .Values.cloudProvider "azure") (not .Values.secretKeyRefNameOverride) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "scaleplan.name" . }}-azure
  namespace: {{ .Release.Namespace | quote }}
data:
  {{- include "scaleplan.azureSettings" . | nindent 2 }}
{{- end }}
