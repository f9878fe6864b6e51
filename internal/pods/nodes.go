package pods

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// NodeReady reports whether the node's Ready condition is true.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// NodeAddress returns the node's IPv4 InternalIP, or else its ExternalIP.
func NodeAddress(node *corev1.Node) (netip.Addr, bool) {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, entry := range node.Status.Addresses {
			if address, err := netip.ParseAddr(entry.Address); err == nil && entry.Type == kind && address.Is4() {
				return address, true
			}
		}
	}
	return netip.Addr{}, false
}

// NodeAddresses returns every address that the node reports.
func NodeAddresses(node *corev1.Node) []netip.Addr {
	var addresses []netip.Addr
	for _, entry := range node.Status.Addresses {
		if address, err := netip.ParseAddr(entry.Address); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// VirtualNode reports whether something stands in for the node's kubelet: a virtual kubelet, Liqo, Admiralty, KWOK or KubeEdge.
func VirtualNode(node *corev1.Node) bool {
	version := node.Status.NodeInfo.KubeletVersion
	return slices.Contains([]string{"virtual-kubelet", "kwok"}, node.Labels["type"]) || node.Labels["liqo.io/type"] == "virtual-node" ||
		node.Labels["virtual-kubelet.io/provider"] != "" || node.Annotations["kwok.x-k8s.io/node"] != "" ||
		strings.Contains(version, "-vk-") || strings.Contains(version, "-kubeedge-") ||
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, "virtual-kubelet.io/") })
}

// ControlPlane reports whether the node runs the control plane.
func ControlPlane(node *corev1.Node) bool {
	_, labelled := node.Labels["node-role.kubernetes.io/control-plane"]
	return labelled
}

// RunsTalos reports whether the node's operating system is Talos.
func RunsTalos(node *corev1.Node) bool {
	return strings.HasPrefix(node.Status.NodeInfo.OSImage, "Talos")
}
