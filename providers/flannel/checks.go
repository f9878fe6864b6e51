package flannel

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/pods"
)

// of makes a check out of a question about the installation. propose has reported any failure to detect it.
func of(find func(check.Input, installation) []check.Hit) func(check.Input) []check.Hit {
	return func(in check.Input) []check.Hit {
		found, err := detect(in.Inventory)
		if err != nil {
			return nil
		}
		return find(in, found)
	}
}

func checks() []check.Check {
	return []check.Check{{
		Name: "dormant-policies", Severity: check.Warn, Waivable: true, Needs: check.Needs{inventory.NetworkPolicies},
		Message: "Flannel enforces no policy, so these have lain dormant; they bite as soon as the pods that they select have moved",
		Remedy:  "see that each allows what its pods need, DNS included, or delete it",
		Find: func(in check.Input) []check.Hit {
			return check.Objects(in.NetworkPolicies, func(p *networkingv1.NetworkPolicy) bool { return p.Labels[mark.Component] == "" })
		},
	}, {
		Name: "flannel-settings", Severity: check.Block,
		Message: "Flannel has not been proven beside another plugin with these settings",
		Remedy:  "set it up as upstream's kube-flannel.yml does first",
		Find: of(func(_ check.Input, i installation) []check.Hit {
			return slices.Concat(
				check.When(i.network.Backend.Type != "vxlan", "Backend.Type (must be vxlan)"),
				check.When(i.network.EnableIPv6, "EnableIPv6 (must be false)"),
				check.When(i.network.EnableNFTables, "EnableNFTables (must be false)"),
				check.When(!i.flag("ip-masq", false), "--ip-masq (must be on)"),
				check.When(!i.flag("kube-subnet-mgr", false), "--kube-subnet-mgr (must be on)"),
				check.When(!i.flag("iptables-forward-rules", true), "--iptables-forward-rules (must be on)"),
				check.When(len(i.list.Plugins) == 0 || i.list.Plugins[0].Type() != "flannel" || !validListName.MatchString(i.list.Name),
					"cni-conf.json (must be a named list that starts with flannel)"))
		}),
	}, {
		Name: "flannel-not-alone", Severity: check.Block,
		Message: "something enforces policy beside Flannel, as in Canal, and knows nothing of the new plugin's pods",
		Remedy:  "only Flannel alone is supported",
		Find: of(func(in check.Input, i installation) []check.Hit {
			return append(check.When(len(i.set.Spec.Template.Spec.Containers) > 1, pods.Name(i.set)), in.DaemonSetsOf("kube-router", "kube-network-policies")...)
		}),
	}, {
		Name: "flannel-owner", Severity: check.Block, Waivable: true, BeforeCleanup: true,
		Message: "these manage Flannel, and may bring it back after cleanup",
		Remedy:  "stop them from applying it; forget a Helm release by deleting its Secrets after cleanup",
		Find: of(func(in check.Input, i installation) []check.Hit {
			hits := check.All(owner.Others(i.set))
			for _, o := range owner.Of(in.Inventory, i.set) {
				hits = append(hits, check.When(owner.StateOf(o, in.Custom[owner.Resource(o)]) != owner.Paused, o.String())...)
			}
			return hits
		}),
	}, {
		Name: "flannel-unhealthy", Severity: check.Block, Needs: check.Needs{inventory.Nodes, inventory.Pods},
		Message: "flanneld is not Ready on these nodes, and its faults would be blamed on the move",
		Remedy:  "mend it first",
		Find:    of(func(in check.Input, i installation) []check.Hit { return in.AgentsUnready(i.set) }),
	}}
}
