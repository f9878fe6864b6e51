# The least that shows a running Flannel.
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-flannel}
data:
  cni-conf.json: '{"name": "cbr0", "plugins": [{"type": "flannel"}]}'
  net-conf.json: '{"Network": "10.244.0.0/16", "Backend": {"Type": "vxlan"}}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel-ds, namespace: kube-flannel}
spec:
  template:
    spec:
      hostNetwork: true
      containers: [{name: agent, image: "flannel:v0.27.4", command: [/opt/bin/flanneld], args: [--ip-masq, --kube-subnet-mgr]}]
      volumes: [{name: config, configMap: {name: kube-flannel-cfg}}]
