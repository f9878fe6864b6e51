apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $TOKEN}]
# The node of the control plane takes workloads too, so that there is something on it to migrate.
nodeRegistration: {taints: []}
# The checks are for a machine of its own, and load kernel modules.
skipPhases: [preflight]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $KUBERNETES_VERSION
networking: {podSubnet: $POD_CIDR, serviceSubnet: $SERVICE_CIDR}
# Cores are scarce here, and the disk is the machine's.
etcd: {local: {extraArgs: [{name: unsafe-no-fsync, value: "true"}]}}
apiServer: {extraEnvs: [{name: GOGC, value: "400"}]}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
# A conntrack limit belongs to the whole machine, and a lower OOM score needs CAP_SYS_RESOURCE.
conntrack: {maxPerCore: 0}
oomScoreAdj: 0
---
# kubelet.yaml follows. With no name server of the node's, CoreDNS would forward to itself.
resolvConf: /run/lab/resolv.conf
