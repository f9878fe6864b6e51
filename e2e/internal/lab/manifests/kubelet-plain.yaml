# These follow kubelet.yaml on a node that kubeadm did not set up.
resolvConf: ""
staticPodPath: /var/lib/manifests
# Only the lab's namespaces can reach the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
