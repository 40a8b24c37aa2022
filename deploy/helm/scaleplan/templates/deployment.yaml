{{- $sidecar := eq .Values.mode "sidecar" -}}
{{- $tls := and (not $sidecar) .Values.service.tlsSecret -}}
{{- $unelected := and $sidecar (not .Values.dryRun) (include "scaleplan.unelected" .) -}}
{{- if and $unelected (gt (int .Values.replicaCount) 1) }}
{{- fail "with leader-elect: false every replica would scale the cluster; remove it from extraArgs or customArgs, or set replicaCount: 1" }}
{{- end }}
{{- $secrets := dict -}}
{{- if $sidecar }}
{{- if and .Values.clusterAPIKubeconfigSecret (not .Values.clusterAPIMode) }}{{ $_ := set $secrets "workload" .Values.clusterAPIKubeconfigSecret }}{{ end }}
{{- with .Values.clusterAPIManagementKubeconfigSecret }}{{ $_ := set $secrets "management" . }}{{ end }}
{{- else }}
{{- $_ := set $secrets "token" (.Values.service.tokenSecret | default (printf "%s-token" (include "scaleplan.name" .))) }}
{{- with $tls }}{{ $_ := set $secrets "tls" . }}{{ end }}
{{- end }}
{{- $kubeconfigs := include "scaleplan.kubeconfigs" . | fromYaml }}
{{- $volumes := concat (list) .Values.extraVolumes }}
{{- $mounts := concat (list) .Values.extraVolumeMounts }}
{{- $mounted := deepCopy .Values.extraVolumeSecrets }}
{{- if and .Values.clusterAPIKubeconfigSecret .Values.clusterAPIMode }}
{{- $_ := set $mounted "cluster-api-kubeconfig" (dict "name" .Values.clusterAPIKubeconfigSecret "mountPath" (dir .Values.clusterAPIWorkloadKubeconfigPath)) }}
{{- end }}
{{- range $name, $it := $mounted }}
{{- $source := merge (dict "secretName" ($it.name | default (include "scaleplan.name" $))) (pick $it "items") }}
{{- $volumes = append $volumes (dict "name" $name "secret" $source) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" $it.mountPath "readOnly" true) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "scaleplan.metadata" . | nindent 2 }}
  {{- with .Values.deployment.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  replicas: {{ .Values.replicaCount }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- if $unelected }}
  # Without a Lease, a new pod must not start beside the old one.
  strategy: {type: Recreate, rollingUpdate: null}
  {{- else if .Values.updateStrategy }}
  strategy: {{ toJson .Values.updateStrategy }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "scaleplan.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := deepCopy .Values.podLabels }}
        {{- if and $sidecar .Values.azureUseWorkloadIdentityExtension }}{{ $_ := set $labels "azure.workload.identity/use" "true" }}{{ end }}
        {{- include "scaleplan.allLabels" (list . $labels) | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- /* A pod keeps the token and the cloud role of the account that it started with, so a new account needs new pods. */}}
      {{- if $sidecar }}{{ $_ := set $annotations "checksum/service-account" (toJson .Values.rbac.serviceAccount | sha256sum) }}{{ end }}
      {{- if and $sidecar (eq .Values.cloudProvider "azure") }}
      {{- $_ := set $annotations "checksum/azure" (include "scaleplan.azureSettings" . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if $sidecar }}
      serviceAccountName: {{ include "scaleplan.serviceAccount" . | quote }}
      {{- end }}
      automountServiceAccountToken: {{ $sidecar }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      securityContext:
        {{- $security := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $security .Values.securityContext | toYaml | nindent 8 }}
      {{- range $field := list "dnsPolicy" "dnsConfig" "hostNetwork" "topologySpreadConstraints" "initContainers" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "scaleplan.labels" . | nindent 20 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      containers:
        {{- if $sidecar }}
        - name: actuator
          {{- include "scaleplan.container" . | nindent 10 }}
          {{- with print (include "scaleplan.azureEnv" .) (include "scaleplan.env" .) (include "scaleplan.referencedEnv" .) | trim }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          {{- with include "scaleplan.envFrom" . }}{{ . | nindent 10 }}{{ end }}
          command: [scaleplan-actuator]
          args:
            - --cloud-provider={{ .Values.cloudProvider }}
            {{- if and $kubeconfigs.workload (eq .Values.clusterAPIMode "kubeconfig-incluster") }}
            - --namespace={{ .Values.clusterAPIConfigMapsNamespace | default "kube-system" }}
            {{- else }}
            - --namespace={{ .Release.Namespace }}
            {{- end }}
            {{- include "scaleplan.discovery" . | trim | nindent 12 }}
            {{- with $kubeconfigs.workload }}
            - --kubeconfig={{ . }}
            {{- if not $kubeconfigs.single }}
            - --clusterapi-cloud-config-authoritative
            {{- end }}
            {{- end }}
            {{- with $kubeconfigs.management }}
            - --cloud-config={{ . }}
            {{- end }}
            {{- with include "scaleplan.ownFlags" . | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
          ports: [{name: http, containerPort: 8085}]
          livenessProbe:
            httpGet: {path: /health-check, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health-check, port: http}
            timeoutSeconds: 5
          resources: {{ pick .Values.resources "requests" "limits" | default .Values.resources.actuator | toJson }}
          {{- template "scaleplan.mounts" (dict "secrets" $secrets "others" $mounts) }}
        {{- end }}
        - name: service
          {{- include "scaleplan.container" . | nindent 10 }}
          {{- with print (include "scaleplan.env" .) (ternary "" (include "scaleplan.referencedEnv" .) $sidecar) | trim }}
          env:
            {{- . | nindent 12 }}
          {{- end }}
          {{- with and (not $sidecar) (include "scaleplan.envFrom" .) }}{{ . | nindent 10 }}{{ end }}
          command: [scaleplan, serve]
          args:
            {{- if $sidecar }}
            - --listen=127.0.0.1:8080
            {{- else }}
            - --listen=:8080
            - --token-file=/etc/scaleplan/token/token
            {{- end }}
            {{- if $tls }}
            - --tls-cert-file=/etc/scaleplan/tls/tls.crt
            - --tls-key-file=/etc/scaleplan/tls/tls.key
            {{- end }}
            {{- with .Values.service.extraArgs }}
            {{- include "scaleplan.flags" . | trim | nindent 12 }}
            {{- end }}
          {{- if $sidecar }}
          # The kubelet cannot reach the pod's loopback address.
          livenessProbe:
            exec: {command: [scaleplan, probe]}
            timeoutSeconds: 5
          {{- else }}
          ports: [{name: http, containerPort: 8080}]
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ if $tls }}HTTPS{{ else }}HTTP{{ end }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ if $tls }}HTTPS{{ else }}HTTP{{ end }}}
            timeoutSeconds: 5
          {{- template "scaleplan.mounts" (dict "secrets" $secrets) }}
          {{- end }}
          resources: {{ toJson .Values.resources.service }}
      {{- if or $secrets $volumes }}
      volumes:
        {{- range $volumes }}
        - {{ toJson . }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        - {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}}}
        {{- end }}
      {{- end }}

{{- define "scaleplan.mounts" }}
{{- if or .secrets .others }}
          volumeMounts:
            {{- range .others }}
            - {{ toJson . }}
            {{- end }}
            {{- range $name, $_ := .secrets }}
            - {name: {{ $name }}, mountPath: /etc/scaleplan/{{ $name }}, readOnly: true}
            {{- end }}
{{- end }}
{{- end }}
