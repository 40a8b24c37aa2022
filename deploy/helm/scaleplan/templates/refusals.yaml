{{- /* Values of Cluster Autoscaler's chart that would be lost here. Each is taken at its default. */ -}}
{{- $v := .Values -}}
{{- $refusals := list
  (list (regexMatch "(^|/)cluster-autoscaler$" $v.image.repository) "image.repository is Cluster Autoscaler's: set it to scaleplan's image, and remove image.tag")
  (list (or $v.awsAccessKeyID $v.awsSecretAccessKey) "awsAccessKeyID and awsSecretAccessKey: put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in a Secret, and name it in envFromSecret")
  (list $v.cloudConfigPath "cloudConfigPath: on AWS, set AWS_ENDPOINT_URL_* in extraEnv; elsewhere, use extraArgs.cloud-config")
  (list $v.extraObjects "extraObjects: apply them by themselves")
  (list ($v.vpa).enabled "vpa.enabled: remove it, and set resources")
  (list $v.deployment.selector "deployment.selector: remove it; podLabels adds labels")
  (list ($v.podDisruptionBudget).selector "podDisruptionBudget.selector: remove it")
  (list $v.rbac.pspEnabled "rbac.pspEnabled: remove it; the pods meet the restricted pod security level")
  (list (eq (toString $v.rbac.clusterScoped) "false") "rbac.clusterScoped: remove it; autoDiscovery.namespace keeps the rights on Machines in one namespace")
  (list $v.rbac.annotations "rbac.annotations: remove it, or set rbac.create: false and apply your own roles")
  (list (eq (toString $v.rbac.serviceAccount.automountServiceAccountToken) "false") "rbac.serviceAccount.automountServiceAccountToken: remove it; the actuator needs the token")
  (list (or $v.service.externalIPs $v.service.selector $v.service.clusterIP $v.service.loadBalancerIP $v.service.loadBalancerSourceRanges (ne ($v.service.type | default "ClusterIP") "ClusterIP") (ne ($v.service.portName | default "http") "http")) "service.type, portName, selector and its addresses: remove them, or set service.create: false and apply your own Service")
  (list (ne ($v.serviceMonitor.path | default "/metrics") "/metrics") "serviceMonitor.path: remove it; the metrics are at /metrics")
-}}
{{- $found := list -}}
{{- range $refusals }}{{ if first . }}{{ $found = append $found (last .) }}{{ end }}{{ end }}
{{- with $found }}{{ fail (printf "change these values:\n- %s" (join "\n- " .)) }}{{ end }}
