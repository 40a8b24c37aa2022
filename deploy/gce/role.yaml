title: scaleplan
description: Resizes node groups. A dry run needs all but compute.instanceGroupManagers.update.
stage: GA
includedPermissions:
  - compute.instanceGroupManagers.get
  - compute.instanceGroupManagers.list
  - compute.instanceGroupManagers.update
  - compute.instanceTemplates.get
  - compute.machineTypes.get
  - compute.regions.get
  - compute.zoneOperations.get
  - container.clusters.get
