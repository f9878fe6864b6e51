# The least that shows a running Cilium.
apiVersion: v1
kind: ConfigMap
metadata: {name: cilium-config, namespace: kube-system}
data: {cluster-pool-ipv4-cidr: 10.245.0.0/16, kube-proxy-replacement: "false"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cilium
  namespace: kube-system
  annotations: {meta.helm.sh/release-name: cilium, meta.helm.sh/release-namespace: kube-system}
spec: {template: {spec: {hostNetwork: true, containers: [{name: cilium-agent, image: "cilium/cilium:v1.20.5"}]}}}
