package pods

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// NodeReady reports whether the node's kubelet is at work.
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

// ControlPlane reports whether the node runs the control plane.
func ControlPlane(node *corev1.Node) bool {
	_, labelled := node.Labels["node-role.kubernetes.io/control-plane"]
	return labelled
}
