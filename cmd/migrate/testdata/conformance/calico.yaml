# The least that shows a running Calico. It serves as a manifest too.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ippools.crd.projectcalico.org}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: calico-node}}
  template:
    spec:
      hostNetwork: true
      containers: [{name: calico-node, image: "calico/node:v3.30.1", env: [{name: CALICO_IPV4POOL_VXLAN, value: Always}]}]
