# A claim, a gang that is too large, a request and a buffer: scaleplan plan examples/demand.yaml
nodeGroups:
  - name: general
    maxSize: 10
    hourlyCost: 0.19
    template: {allocatable: {cpu: 4, memory: 15Gi}}
  - name: gpu
    maxSize: 2
    hourlyCost: 5.67
    template:
      allocatable: {cpu: 48, memory: 180Gi}
      taints: [{key: gpu, effect: NoSchedule}]
      devices: [{driver: gpu.nvidia.com, count: 4, capacity: {memory: {value: 23028Mi}}}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: device.driver == 'gpu.nvidia.com'}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors:
              - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('20Gi'))"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  replicas: 3
  template:
    spec:
      tolerations: [{key: gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
      containers: [{name: main, resources: {requests: {cpu: 4, memory: 16Gi}}}]
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: train}
spec:
  schedulingPolicy: {gang: {minCount: 8}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 8
  template:
    spec:
      schedulingGroup: {podGroupName: train}
      tolerations: [{key: gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
      containers: [{name: main, resources: {requests: {cpu: 8, memory: 32Gi}}}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: worker}
template:
  spec:
    containers: [{name: main, resources: {requests: {cpu: 2, memory: 4Gi}}}]
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: report}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets: [{count: 6, podTemplateRef: {name: worker}}]
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: spare}
spec:
  podTemplateRef: {name: worker}
  replicas: 2
