{{- define "scaleplan.name" -}}
{{- $suffix := .Values.nameOverride | default "scaleplan" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $suffix) (contains $suffix .Release.Name) | trunc 55 -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "scaleplan.labels" -}}
app.kubernetes.io/name: scaleplan
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "scaleplan.metadata" -}}
name: {{ include "scaleplan.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "scaleplan.allLabels" (list .) | nindent 2 }}
{{- end -}}

{{/* Takes a list of the root and any further labels. The selector's own always win. */}}
{{- define "scaleplan.allLabels" -}}
{{- $root := first . -}}
{{- $labels := include "scaleplan.labels" $root | fromYaml -}}
{{- range append (rest .) $root.Values.additionalLabels }}
{{- range $key, $value := . }}{{ if not (hasKey $labels $key) }}{{ $_ := set $labels $key (toString $value) }}{{ end }}{{ end }}
{{- end }}
{{- toYaml $labels -}}
{{- end -}}

{{/* Where Cluster API's two kubeconfigs are. Without a path, that cluster is the one that the pod runs in. */}}
{{- define "scaleplan.kubeconfigs" -}}
{{- $mode := ternary (toString .Values.clusterAPIMode) "" (eq .Values.cloudProvider "clusterapi") -}}
{{- if has $mode (list "kubeconfig-incluster" "kubeconfig-kubeconfig" "single-kubeconfig") }}
workload: {{ .Values.clusterAPIWorkloadKubeconfigPath | quote }}
{{- else if and (not .Values.clusterAPIMode) .Values.clusterAPIKubeconfigSecret }}
workload: /etc/scaleplan/workload/value
{{- end }}
{{- if .Values.clusterAPIManagementKubeconfigSecret }}
management: /etc/scaleplan/management/value
{{- else if has $mode (list "incluster-kubeconfig" "kubeconfig-kubeconfig") }}
management: {{ .Values.clusterAPICloudConfigPath | quote }}
{{- end }}
single: {{ eq $mode "single-kubeconfig" }}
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
{{- $flag := splitList "_" $name | first }}
{{- if kindIs "invalid" $value }}
- {{ printf "--%s" $flag | quote }}
{{- else }}
- {{ printf "--%s=%s" $flag (ternary (toString $value) (toJson $value) (kindIs "string" $value)) | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "scaleplan.ownFlags" -}}
{{- include "scaleplan.flags" .Values.extraArgs }}
{{- range .Values.customArgs }}
- {{ . | quote }}
{{- end }}
{{- end -}}

{{/* Not empty if the flags switch leader election off, in any spelling that the actuator reads so. */}}
{{- define "scaleplan.unelected" -}}
{{- if regexMatch "(?i)\"-+leader[-_]elect=(0|f|false)\"" (include "scaleplan.ownFlags" .) }}true{{ end -}}
{{- end -}}

{{- define "scaleplan.discovery" -}}
{{- $discovery := .Values.autoDiscovery -}}
{{- if eq .Values.cloudProvider "clusterapi" }}
{{- $filters := list }}
{{- with $discovery.namespace }}{{ $filters = append $filters (printf "namespace=%s" .) }}{{ end }}
{{- with $discovery.clusterName }}{{ $filters = append $filters (printf "clusterName=%s" (tpl . $)) }}{{ end }}
{{- range $discovery.labels }}{{ range $key, $value := . }}{{ $filters = append $filters (printf "%s=%v" $key $value) }}{{ end }}{{ end }}
- {{ printf "--node-group-auto-discovery=clusterapi:%s" (join "," $filters) | quote }}
{{- else if eq .Values.cloudProvider "externalgrpc" }}
{{- if not (regexMatch "--cloud[-_]config" (include "scaleplan.ownFlags" .)) }}
{{- fail "set extraArgs.cloud-config to the file with the gRPC server's address, and mount it" }}
{{- end }}
{{- else if and (eq .Values.cloudProvider "gce") .Values.autoscalingGroupsnamePrefix }}
{{- range .Values.autoscalingGroupsnamePrefix }}
- {{ printf "--node-group-auto-discovery=mig:namePrefix=%s,min=%v,max=%v" (tpl .name $) .minSize .maxSize | quote }}
{{- end }}
{{- else if and (eq .Values.cloudProvider "azure") $discovery.clusterName }}
- {{ printf "--node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=%s" (tpl $discovery.clusterName .) | quote }}
{{- else if and (eq .Values.cloudProvider "aws") $discovery.clusterName }}
- {{ printf "--node-group-auto-discovery=asg:tag=%s" (tpl (tpl (join "," $discovery.tags) .) .) | quote }}
{{- else if not (or .Values.autoscalingGroups (regexMatch "--(nodes|node-group-auto-discovery)" (include "scaleplan.ownFlags" .))) }}
{{- $byFilter := ternary "autoscalingGroupsnamePrefix" "autoDiscovery.clusterName" (eq .Values.cloudProvider "gce") }}
{{- fail (printf "set %s or autoscalingGroups, or no group will be found" $byFilter) }}
{{- end }}
{{- range ternary (list) .Values.autoscalingGroups (eq .Values.cloudProvider "externalgrpc") }}
- {{ printf "--nodes=%v:%v:%s" .minSize .maxSize .name | quote }}
{{- end }}
{{- end -}}

{{- define "scaleplan.container" -}}
{{- $version := printf ":%s" (.Values.image.tag | default .Chart.AppVersion) -}}
{{- with .Values.image.digest }}{{ $version = printf "@%s" . }}{{ end -}}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
image: {{ print (required "set image.repository to where you pushed the image" .Values.image.repository) $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  {{- mergeOverwrite $security .Values.containerSecurityContext | toYaml | nindent 2 }}
{{- end -}}

{{- define "scaleplan.env" -}}
{{- $env := deepCopy .Values.extraEnv }}
{{- with .Values.awsRegion }}{{ $_ := set $env "AWS_REGION" (tpl . $) }}{{ end }}
{{- range $name, $value := $env }}
- {name: {{ $name | quote }}, value: {{ $value | toString | quote }}}
{{- end }}
{{- end -}}

{{/* These may hold the cloud's credentials, so in a sidecar only the actuator gets them. */}}
{{- define "scaleplan.referencedEnv" -}}
{{- range $kind, $all := dict "configMapKeyRef" .Values.extraEnvConfigMaps "secretKeyRef" .Values.extraEnvSecrets }}
{{- range $name, $source := $all }}
- {name: {{ $name | quote }}, valueFrom: { {{- $kind }}: {name: {{ $source.name | default (include "scaleplan.name" $) | quote }}, key: {{ $source.key | quote }}}}}
{{- end }}
{{- end }}
{{- end -}}

{{- define "scaleplan.envFrom" -}}
{{- if or .Values.envFromSecret .Values.envFromConfigMap -}}
envFrom:
  {{- with .Values.envFromSecret }}
  - secretRef: {name: {{ . | quote }}}
  {{- end }}
  {{- with .Values.envFromConfigMap }}
  - configMapRef: {name: {{ . | quote }}}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "scaleplan.azureEnv" -}}
{{- if eq .Values.cloudProvider "azure" }}
{{- $secret := .Values.secretKeyRefNameOverride | default (printf "%s-azure" (include "scaleplan.name" .)) }}
{{- $keys := dict "SUBSCRIPTION_ID" "SubscriptionID" "RESOURCE_GROUP" "ResourceGroup" "VM_TYPE" "VMType" "TENANT_ID" "TenantID" "CLIENT_ID" "ClientID" "CLIENT_SECRET" "ClientSecret" "USER_ASSIGNED_IDENTITY_ID" "UserAssignedIdentityID" }}
{{- range $name, $key := $keys }}
{{- if not (hasKey (merge (dict) $.Values.extraEnv $.Values.extraEnvSecrets $.Values.extraEnvConfigMaps) (printf "ARM_%s" $name)) }}
- {name: ARM_{{ $name }}, valueFrom: {secretKeyRef: {name: {{ $secret | quote }}, key: {{ $key }}, optional: true}}}
{{- end }}
{{- end }}
{{- if .Values.azureUseManagedIdentityExtension }}
- {name: ARM_USE_MANAGED_IDENTITY_EXTENSION, value: "true"}
{{- end }}
{{- if .Values.azureEnableForceDelete }}
- {name: AZURE_ENABLE_FORCE_DELETE, value: "true"}
{{- end }}
{{- end }}
{{- end -}}

{{- define "scaleplan.azureSettings" -}}
SubscriptionID: {{ .Values.azureSubscriptionID | b64enc | quote }}
ResourceGroup: {{ .Values.azureResourceGroup | b64enc | quote }}
VMType: {{ .Values.azureVMType | b64enc | quote }}
TenantID: {{ .Values.azureTenantID | b64enc | quote }}
ClientID: {{ .Values.azureClientID | b64enc | quote }}
ClientSecret: {{ .Values.azureClientSecret | b64enc | quote }}
UserAssignedIdentityID: {{ .Values.azureUserAssignedIdentityID | b64enc | quote }}
{{- end -}}
