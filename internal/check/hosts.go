package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
)

// HostsWhere names the inspected nodes for which trips is true.
func (in Input) HostsWhere(trips func(host.Facts) bool) []string {
	return in.Nodes(func(node *corev1.Node) bool {
		facts, inspected := in.Hosts[node.Name]
		return inspected && trips(facts)
	})
}

func hostChecks() []Check {
	return []Check{{
		Name: "no-kube-proxy", Severity: Block, Waivable: true,
		Message: "these nodes show no sign of kube-proxy, which must serve Services throughout",
		Remedy:  "run kube-proxy on them",
		Find: func(in Input) []string {
			return in.HostsWhere(func(facts host.Facts) bool { return !facts.KubeProxy })
		},
	}, {
		Name: "cni-config-order", Severity: Block,
		Message: "the runtime takes the first file in the CNI directory, and on these nodes that is not the old plugin's, or would not be the new one's",
		Remedy:  "remove the other files from that directory",
		Find: func(in Input) []string {
			return in.HostsWhere(func(facts host.Facts) bool {
				return len(facts.Configs) == 0 || facts.Configs[0] != in.Plan.From.ConfigFile || facts.Configs[0] <= in.Plan.To.ConfigFile
			})
		},
	}, {
		Name: "chained-plugins", Severity: Block, Waivable: true,
		Message: "these nodes chain a plugin other than portmap, bandwidth or tuning; it is kept, but has not been proven behind the new plugin",
		Remedy:  "take it out of the chain",
		Find: func(in Input) []string {
			return in.HostsWhere(func(facts host.Facts) bool {
				return slices.ContainsFunc(facts.Chained, func(p host.Plugin) bool {
					return !slices.Contains([]string{"portmap", "bandwidth", "tuning"}, p.Type())
				})
			})
		},
	}, {
		Name: "cni-config-differs", Severity: Block,
		Message: "these nodes' CNI lists differ from the first node's, and after cleanup all nodes share one",
		Remedy:  "restart the old plugin's agent on them, so that it writes its list again",
		Find: func(in Input) []string {
			if len(in.Inventory.Nodes) == 0 {
				return nil
			}
			first := in.Hosts[in.Inventory.Nodes[0].Name]
			return in.HostsWhere(func(facts host.Facts) bool { return !facts.Equal(first.Chain) })
		},
	}, {
		Name: "tunnel-port-taken", Severity: Block,
		Message: "the new plugin's tunnel port is in use",
		Remedy:  "leave the port out of your values to have a free one chosen",
		Find: func(in Input) []string {
			return append(When(in.Plan.To.TunnelPort != 0 && in.Plan.To.TunnelPort == in.Plan.From.TunnelPort, in.Plan.From.Plugin),
				in.HostsWhere(func(facts host.Facts) bool { return slices.Contains(facts.UDPPorts, in.Plan.To.TunnelPort) })...)
		},
	}}
}
