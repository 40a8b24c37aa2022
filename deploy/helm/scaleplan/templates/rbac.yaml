{{- if eq .Values.mode "sidecar" }}
{{- $account := .Values.rbac.serviceAccount }}
{{- if $account.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "scaleplan.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $account.annotations }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $writes := not .Values.dryRun }}
{{- $lease := get .Values.extraArgs "leader-elect-resource-name" | default "cluster-autoscaler" }}
{{- $status := get .Values.extraArgs "status-config-map-name" | default "cluster-autoscaler-status" }}
{{- $setsCosts := regexMatch "(?i)\"-+consolidate(=(1|t|true))?\"" (include "scaleplan.ownFlags" .) }}
{{- $name := include "scaleplan.name" . }}
{{- /* With a kubeconfig for a cluster, the rights there are that kubeconfig's. */}}
{{- $kubeconfigs := include "scaleplan.kubeconfigs" . | fromYaml }}
{{- if not $kubeconfigs.workload }}
{{- template "scaleplan.role" (dict "root" . "name" (printf "%s-%s" .Release.Namespace $name)) }}
  - {apiGroups: [""], resources: [pods, nodes, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [""], resources: [podtemplates, limitranges], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests, capacitybuffers], verbs: [list, watch]}
  {{- if $writes }}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status, capacitybuffers/status], verbs: [update]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, update]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- if $setsCosts }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $lease | quote }}], verbs: [list]}
  {{- end }}
  {{- range .Values.rbac.additionalRules }}
  - {{ toJson . }}
  {{- end }}
{{- template "scaleplan.role" (dict "root" . "name" $name "namespace" .Release.Namespace) }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [scaleplan, scaleplan-journal, cluster-autoscaler-priority-expander]
    verbs: [get]
  {{- if $writes }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [scaleplan-journal, {{ $status | quote }}], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $lease | quote }}], verbs: [get, update]}
  {{- end }}
{{- end }}
{{- if and (eq .Values.cloudProvider "clusterapi") (not (or $kubeconfigs.management $kubeconfigs.single)) }}
{{- $group := get .Values.extraEnv "CAPI_GROUP" | default "cluster.x-k8s.io" }}
{{- template "scaleplan.role" (dict "root" . "name" (printf "%s-%s-machines" .Release.Namespace $name) "namespace" .Values.autoDiscovery.namespace) }}
  - apiGroups: [{{ $group }}]
    resources: [clusters, machines, machinedeployments, machinesets, machinepools]
    verbs: [get, list, watch]
  - {apiGroups: [infrastructure.{{ $group }}], resources: ["*"], verbs: [list, watch]}
  {{- if $writes }}
  - apiGroups: [{{ $group }}]
    resources: [machines, machinedeployments/scale, machinesets/scale, machinepools/scale]
    verbs: [patch]
  - {apiGroups: [{{ $group }}], resources: [machines], verbs: [delete]}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A binding, and the head of its role. Without a namespace they are cluster-wide. */}}
{{- define "scaleplan.role" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ .name }}{{ with .namespace }}, namespace: {{ . | quote }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "scaleplan.serviceAccount" .root | quote }}, namespace: {{ .root.Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ .name }}{{ with .namespace }}, namespace: {{ . | quote }}{{ end }}}
rules:
{{- end }}
