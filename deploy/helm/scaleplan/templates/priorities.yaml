{{- $name := "cluster-autoscaler-priority-expander" -}}
{{- /* In a dry run, Cluster Autoscaler's release may still own it. */ -}}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" .Release.Name (lookup "v1" "ConfigMap" .Release.Namespace $name) -}}
{{- if and (eq .Values.mode "sidecar") .Values.expanderPriorities (eq $owner .Release.Name) }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, annotations: {{ toJson .Values.priorityConfigMapAnnotations }}}
data:
  priorities: |-
    {{- if kindIs "string" .Values.expanderPriorities }}
    {{- .Values.expanderPriorities | nindent 4 }}
    {{- else }}
    {{- toYaml .Values.expanderPriorities | nindent 4 }}
    {{- end }}
{{- end }}
