# sidecar: the autoscaler, with the service on loopback. service: the service alone, for a platform that calls it.
mode: sidecar
# Logs what would be done. It gets no right to write and takes no Lease, so it can run beside Cluster Autoscaler.
dryRun: false

image:
  # A released chart names its image here. From source, build the Dockerfile and push it where your nodes can pull it.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# From here to `rbac`, the values are those of Cluster Autoscaler's chart.
# aws, azure, gce, clusterapi or externalgrpc.
cloudProvider: aws
awsRegion: ""
# Azure. On AKS the resource group is that of the nodes, MC_... They go into a Secret, unless one is named below.
azureSubscriptionID: ""
azureResourceGroup: ""
azureVMType: vmss
azureTenantID: ""
azureClientID: ""
azureClientSecret: ""
azureUserAssignedIdentityID: ""
azureUseWorkloadIdentityExtension: false
azureUseManagedIdentityExtension: false
azureEnableForceDelete: false
# It has no effect: a resize always carries the ETag.
azureEnableVMSSEtag: true
# A Secret with any of SubscriptionID, ResourceGroup, VMType, TenantID, ClientID, ClientSecret and UserAssignedIdentityID.
secretKeyRefNameOverride: ""
autoDiscovery:
  clusterName: ""
  # AWS: a group must have all of these.
  tags:
    - k8s.io/cluster-autoscaler/enabled
    - k8s.io/cluster-autoscaler/{{ .Values.autoDiscovery.clusterName }}
  # Cluster API. With a namespace, rights are granted only there.
  namespace: ""
  labels: []
# Groups by name: {name, minSize, maxSize}. On Google Cloud the name is the group's URL.
autoscalingGroups: []
# Google Cloud's groups by the start of their names, in the same form.
autoscalingGroupsnamePrefix: []
# Flags of the actuator. A key is cut at its first underscore, so `nodes_a` and `nodes_b` repeat a flag.
# `leader-elect: false` needs `replicaCount: 1`.
extraArgs: {}
# Further flags, each written out.
customArgs: []
# Used when extraArgs.expander names `priority`.
expanderPriorities: {}
priorityConfigMapAnnotations: {}
extraEnv: {}
# In a sidecar these four reach only the actuator. The first two are NAME: {name, key}.
extraEnvSecrets: {}
extraEnvConfigMaps: {}
envFromSecret: ""
envFromConfigMap: ""
# For the actuator's files, such as a cloud config or a key.
extraVolumes: []
extraVolumeMounts: []
# VOLUME: {name, mountPath, items}.
extraVolumeSecrets: {}
# Cluster API: Secrets whose key `value` holds a kubeconfig. Without one, that cluster is the one that the pod runs in.
clusterAPIKubeconfigSecret: ""
clusterAPIManagementKubeconfigSecret: ""
# Or as in Cluster Autoscaler's chart: WORKLOAD-MANAGEMENT, each `incluster` or `kubeconfig`, or `single-kubeconfig`. Then
# the files are read at these paths, and clusterAPIKubeconfigSecret is mounted at the folder of the first.
clusterAPIMode: ""
clusterAPIWorkloadKubeconfigPath: /etc/kubernetes/value
clusterAPICloudConfigPath: /etc/kubernetes/mgmt-kubeconfig
# With kubeconfig-incluster: the workload cluster's namespace for the Lease and the ConfigMaps. Default: kube-system.
clusterAPIConfigMapsNamespace: ""
rbac:
  create: true
  additionalRules: []
  serviceAccount:
    # To keep an IAM role that is bound to an account's name, give that name and set this to false.
    create: true
    name: ""
    # For workload identity: eks.amazonaws.com/role-arn, azure.workload.identity/client-id or iam.gke.io/gcp-service-account.
    annotations: {}

service:
  create: true
  annotations: {}
  labels: {}
  # For the metrics of a sidecar.
  servicePort: 8085
  # This and the next two are for mode: service.
  port: 8080
  # A Secret with the key `token`. Default: the chart makes one.
  tokenSecret: ""
  # A Secret of type kubernetes.io/tls.
  tlsSecret: ""
  # Flags of `scaleplan serve`, in both modes.
  extraArgs: {}

# Change these while Cluster Autoscaler's release still has objects of the resulting name.
nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
deployment:
  annotations: {}
replicaCount: 2
revisionHistoryLimit: 10
updateStrategy: {}
priorityClassName: system-cluster-critical
# The limits suit about 5,000 nodes. `requests` and `limits` beside the two take the place of the actuator's.
resources:
  service:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  actuator:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
# minAvailable, if it is set, takes the place of maxUnavailable.
podDisruptionBudget:
  maxUnavailable: 1
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Default: the replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
dnsPolicy: ""
dnsConfig: {}
hostNetwork: false
initContainers: []
# Both are laid over settings that meet the restricted pod security level.
securityContext: {}
containerSecurityContext: {}

networkPolicy:
  enabled: false
  # The peers that may reach the service or the metrics. Default: the pods of this namespace.
  from: []
serviceMonitor:
  enabled: false
  interval: 30s
  # Default: the release's.
  namespace: ""
  labels: {}
  annotations: {}
# deploy/monitoring/alerts.yaml has rules to begin with.
prometheusRule:
  enabled: false
  # Default: the release's.
  namespace: ""
  additionalLabels: {}
  interval: ""
  rules: []
