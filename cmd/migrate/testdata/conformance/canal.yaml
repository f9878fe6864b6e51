# The least that shows a running Canal.
apiVersion: v1
kind: ConfigMap
metadata: {name: canal-config, namespace: kube-system}
data:
  net-conf.json: '{"Network": "10.244.0.0/16", "Backend": {"Type": "vxlan"}}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: canal, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: canal}}
  template:
    spec:
      hostNetwork: true
      containers:
        - {name: calico-node, image: "calico/node:v3.30.1", env: [{name: CALICO_NETWORKING_BACKEND, value: none}]}
        - {name: kube-flannel, image: "flannel:v0.27.4", command: [/opt/bin/flanneld, --ip-masq, --kube-subnet-mgr]}
      volumes: [{name: config, configMap: {name: canal-config}}]
