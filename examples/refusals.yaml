# Three ways for a pod to stay pending: a misspelt resource, a dry spot group, and a label that the nodes never get.
now: "2026-01-05T10:00:00Z"
nodeGroups:
  - name: ci
    maxSize: 10
    template:
      labels: {pool: ci}
      allocatable: {cpu: 8, memory: 32Gi, ephemeral-storge: 80Gi}
  - name: spot
    maxSize: 10
    launchError: {code: OutOfCapacity, message: no Spot capacity available, at: "2026-01-05T09:58:00Z"}
    template:
      labels: {pool: spot}
      allocatable: {cpu: 8, memory: 32Gi}
  - name: fast
    maxSize: 10
    instances: [{nodeName: fast-1}]
    template:
      labels: {disk: ssd}
nodes:
  - metadata: {name: fast-1, creationTimestamp: "2026-01-05T09:50:00Z"}
    status:
      allocatable: {cpu: 4, memory: 16Gi, pods: 58}
pods:
  - metadata: {name: build}
    spec:
      nodeSelector: {pool: ci}
      containers:
        - resources:
            requests: {cpu: 2, memory: 4Gi, ephemeral-storage: 20Gi}
  - metadata: {name: test}
    replicas: 6
    spec:
      nodeSelector: {pool: ci}
      containers:
        - resources:
            requests: {cpu: 2, memory: 4Gi}
  - metadata: {name: batch}
    replicas: 3
    spec:
      nodeSelector: {pool: spot}
      containers:
        - resources:
            requests: {cpu: 1, memory: 1Gi}
  - metadata: {name: cache}
    spec:
      nodeSelector: {disk: ssd}
      containers:
        - resources:
            requests: {cpu: 1, memory: 8Gi}
