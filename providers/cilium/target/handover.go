package target

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/ciliumapi"
	"example.com/cni-migrate/providers/cilium/internal/stored"
	"example.com/cni-migrate/providers/cilium/shadow"
)

// oldAddressesPool is the name under which a CiliumNode lists the addresses that its node has kept.
const oldAddressesPool = "old-addresses"

// RunPath returns the agent's directory on each node.
func (c Cilium) RunPath() string {
	d, _ := stored.Read(c.side.Own) // install-cilium has read it before
	return d.RunPath
}

// OldRangeValues returns the paths of the Helm values that route the old addresses.
func (c Cilium) OldRangeValues() (paths []string) {
	for _, kept := range c.side.Plan.KeptRanges().CIDRs {
		paths = append(paths, chart.OldRangeValue(kept))
	}
	return paths
}

// Remember keeps the pod's CiliumEndpoint through its hand-back.
func (c Cilium) Remember(ctx context.Context, pod *corev1.Pod) error {
	return shadow.Reclaim(ctx, c.side.Cluster, pod)
}

type allocation struct {
	Pool  string         `json:"pool"`
	CIDRs []netip.Prefix `json:"cidrs"`
}

// RouteToNode lists the addresses in the node's CiliumNode, as if from a pool. Every agent then tunnels them to that node.
// With the IPAM mode cluster-pool, nothing else uses that field.
func (c Cilium) RouteToNode(ctx context.Context, node string, addresses []netip.Addr) error {
	var allocated []allocation
	if len(addresses) > 0 {
		allocated = []allocation{{Pool: oldAddressesPool}}
	}
	for _, address := range addresses {
		allocated[0].CIDRs = append(allocated[0].CIDRs, netip.PrefixFrom(address, address.BitLen()))
	}
	query := kube.Query{Resource: ciliumapi.Nodes.WithVersion("v2"), Name: node}
	return kube.IgnoreNotFound(c.side.Cluster.Edit(ctx, query, func(*unstructured.Unstructured) ([]byte, error) {
		return kube.PatchAt(allocated, "spec", "ipam", "pools", "allocated"), nil
	}))
}
