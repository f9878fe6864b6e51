package flannel

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers"
)

// bridge has only the kubelet's report to go by, and Flannel need know of no pod.
func (s source) bridge() providers.Bridge {
	return providers.Bridge{
		Addresses: func(pod *corev1.Pod) []netip.Addr {
			return slices.DeleteFunc(pods.Addresses(pod), func(address netip.Addr) bool { return !s.Own.Contains(address) })
		},
		Introduce: func(context.Context, *corev1.Pod, []netip.Addr) error { return nil },
	}
}
