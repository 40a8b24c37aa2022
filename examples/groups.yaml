# Three node groups. Plan an app on them with: scaleplan plan groups.yaml app.yaml
nodeGroups:
  - name: general
    maxSize: 30
    fullNodes: 3            # it has three nodes already, with no room left
    zones: [us-east-1a, us-east-1b, us-east-1c]
    hourlyCost: 0.384
    template:
      labels: {kubernetes.io/os: linux}
      taints: []
      allocatable: {cpu: 7910m, memory: 29Gi, pods: 58}

  - name: memory
    maxSize: 10
    zones: [us-east-1a]
    hourlyCost: 0.504
    template:
      labels: {kubernetes.io/os: linux}
      taints: []
      allocatable: {cpu: 7910m, memory: 60Gi, pods: 58}

  - name: gpu
    maxSize: 4
    zones: [us-east-1a]
    hourlyCost: 0.526
    template:
      labels: {kubernetes.io/os: linux}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
      allocatable:
        cpu: 3920m
        memory: 14Gi
        nvidia.com/gpu: 1
