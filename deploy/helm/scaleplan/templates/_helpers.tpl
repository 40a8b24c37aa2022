{{- define "scaleplan.name" -}}
{{- ternary .Release.Name (printf "%s-scaleplan" .Release.Name) (contains "scaleplan" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "scaleplan.labels" -}}
app.kubernetes.io/name: scaleplan
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "scaleplan.metadata" -}}
name: {{ include "scaleplan.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "scaleplan.labels" . | nindent 2 }}
{{- end -}}

{{- define "scaleplan.serviceAccount" -}}
{{- $account := .Values.rbac.serviceAccount -}}
{{- if $account.create -}}
{{ $account.name | default (include "scaleplan.name" .) }}
{{- else -}}
{{ required "rbac.serviceAccount.name must name the existing account" $account.name }}
{{- end -}}
{{- end -}}

{{/* Helm reads every number as a float, and would print a large one with an exponent. */}}
{{- define "scaleplan.flags" -}}
{{- range $name, $value := . }}
{{- $flag := regexReplaceAll "_[0-9]+$" $name "" }}
{{- if kindIs "invalid" $value }}
- {{ printf "--%s" $flag | quote }}
{{- else }}
- {{ printf "--%s=%s" $flag (ternary (toString $value) (toJson $value) (kindIs "string" $value)) | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Not empty if extraArgs switch leader election off, in any spelling that the actuator reads so. */}}
{{- define "scaleplan.unelected" -}}
{{- if regexMatch "(?i)\"-+leader[-_]elect=(0|f|false)\"" (include "scaleplan.flags" .Values.extraArgs) }}true{{ end -}}
{{- end -}}

{{- define "scaleplan.discovery" -}}
{{- $discovery := .Values.autoDiscovery -}}
{{- if eq .Values.cloudProvider "clusterapi" }}
{{- $filters := list }}
{{- with $discovery.namespace }}{{ $filters = append $filters (printf "namespace=%s" .) }}{{ end }}
{{- with $discovery.clusterName }}{{ $filters = append $filters (printf "clusterName=%s" .) }}{{ end }}
{{- range $discovery.labels }}{{ range $key, $value := . }}{{ $filters = append $filters (printf "%s=%v" $key $value) }}{{ end }}{{ end }}
- {{ printf "--node-group-auto-discovery=clusterapi:%s" (join "," $filters) | quote }}
{{- else if $discovery.clusterName }}
- {{ printf "--node-group-auto-discovery=asg:tag=%s" (tpl (join "," $discovery.tags) .) | quote }}
{{- else if not (or .Values.autoscalingGroups (hasKey .Values.extraArgs "node-group-auto-discovery")) }}
{{- fail "set autoDiscovery.clusterName or autoscalingGroups, or no group will be found" }}
{{- end }}
{{- range .Values.autoscalingGroups }}
- {{ printf "--nodes=%v:%v:%s" .minSize .maxSize .name | quote }}
{{- end }}
{{- end -}}

{{- define "scaleplan.container" -}}
image: {{ printf "%s:%s" (required "set image.repository to where you pushed the image" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- $env := deepCopy .Values.extraEnv }}
{{- with .Values.awsRegion }}{{ $_ := set $env "AWS_REGION" . }}{{ end }}
{{- with $env }}
env:
  {{- range $name, $value := . }}
  - {name: {{ $name | quote }}, value: {{ $value | toString | quote }}}
  {{- end }}
{{- end }}
{{- end -}}
