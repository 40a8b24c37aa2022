apiVersion: v2
name: scaleplan
description: A node autoscaler for Kubernetes that says why a pod stays pending
type: application
version: 0.1.0
appVersion: 0.1.0
