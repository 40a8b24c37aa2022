# sidecar: the autoscaler, with the service on loopback. service: the service alone, for a platform that calls it.
mode: sidecar
# Logs what would be done. It gets no right to write and takes no Lease, so it can run beside Cluster Autoscaler.
dryRun: false

image:
  # No image is published. Build the Dockerfile, and push it where your nodes can pull it.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# From here to `rbac`, the values are those of Cluster Autoscaler's chart.
cloudProvider: aws
awsRegion: ""
autoDiscovery:
  clusterName: ""
  # AWS: a group must have all of these.
  tags:
    - k8s.io/cluster-autoscaler/enabled
    - k8s.io/cluster-autoscaler/{{ .Values.autoDiscovery.clusterName }}
  # Cluster API. With a namespace, rights are granted only there.
  namespace: ""
  labels: []
# AWS groups by name: {name, minSize, maxSize}.
autoscalingGroups: []
# Flags of the actuator. A suffix such as `_2` lets one repeat. `leader-elect: false` needs `replicaCount: 1`.
extraArgs: {}
# Used when extraArgs.expander names `priority`.
expanderPriorities: {}
extraEnv: {}
# Cluster API: Secrets whose key `value` holds a kubeconfig. Without one, that cluster is the one that the pod runs in.
clusterAPIKubeconfigSecret: ""
clusterAPIManagementKubeconfigSecret: ""
rbac:
  create: true
  serviceAccount:
    # To keep an IAM role that is bound to an account's name, give that name and set this to false.
    create: true
    name: ""
    # For IRSA: eks.amazonaws.com/role-arn. Pod Identity needs none.
    annotations: {}

# For mode: service.
service:
  port: 8080
  # A Secret with the key `token`. Default: the chart makes one.
  tokenSecret: ""
  # A Secret of type kubernetes.io/tls.
  tlsSecret: ""
  # Flags of `scaleplan serve`, in both modes.
  extraArgs: {}

replicaCount: 2
priorityClassName: system-cluster-critical
# The limits suit about 5,000 nodes.
resources:
  service:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  actuator:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
podDisruptionBudget:
  maxUnavailable: 1
podAnnotations: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Default: the replicas prefer different nodes.
affinity: {}

networkPolicy:
  enabled: false
  # The peers that may reach the service or the metrics. Default: the pods of this namespace.
  from: []
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
