package flannel

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

// withInstallation passes a check the installation. Detect has already reported any failure to find it.
func withInstallation(find func(check.Input, installation) []check.Violation) func(check.Input) []check.Violation {
	return func(in check.Input) []check.Violation {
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
		Message: "Flannel enforces no policy, so these have had no effect; " +
			"they take effect as soon as the pods that they select have moved",
		Remedy: "check that each allows what its pods need, DNS included, or delete it",
		Find: func(in check.Input) []check.Violation {
			return check.Objects(in.NetworkPolicies, func(p *networkingv1.NetworkPolicy) bool {
				return p.Labels[mark.Component] == ""
			})
		},
	}, settingsCheck(true), {
		Name: "flannel-not-alone", Severity: check.Block,
		Message: "something enforces policy beside Flannel, as in Canal, and knows nothing of the new plugin's pods",
		Remedy:  "for Canal, pass --from canal; no other policy controller is supported",
		Find: withInstallation(func(in check.Input, i installation) []check.Violation {
			return append(check.When(len(i.set.Spec.Template.Spec.Containers) > 1, pods.Name(i.set)),
				in.DaemonSetsOf("kube-router", "kube-network-policies")...)
		}),
	}, {
		Name: "flannel-owner", Severity: check.Block, Waivable: true, BeforeCleanup: true,
		Message: "these manage Flannel, and may bring it back after cleanup",
		Remedy:  "stop them from applying it; forget a Helm release by deleting its Secrets after cleanup",
		Find: withInstallation(func(in check.Input, i installation) []check.Violation {
			var violations []check.Violation
			// Talos marks what it applies as Config Sync does.
			if in.Plan.Installer != plan.Talos {
				violations = check.All(owner.Others(i.set))
			}
			for _, o := range owner.Of(in.Inventory, i.set) {
				violations = append(violations, check.When(owner.StateOf(o, in.Custom[owner.Resource(o)]) != owner.Paused, o.String())...)
			}
			return violations
		}),
	}, {
		Name: "flannel-unhealthy", Severity: check.Block, Needs: check.Needs{inventory.Nodes, inventory.Pods},
		Message: "flanneld is not Ready on these nodes, and its failures would be mistaken for the migration's",
		Remedy:  "fix it first",
		Find:    withInstallation(func(in check.Input, i installation) []check.Violation { return in.AgentsUnready(i.set) }),
	}}
}

// settingsCheck judges flanneld's settings, and withCNIConfig the CNI config too.
func settingsCheck(withCNIConfig bool) check.Check {
	return check.Check{
		Name: "flannel-settings", Severity: check.Block,
		Message: "Flannel has not been tested alongside another plugin with these settings",
		Remedy:  "set it up as upstream's kube-flannel.yml does first",
		Find: withInstallation(func(_ check.Input, i installation) []check.Violation {
			usual := len(i.cniConfig.Plugins) > 0 && i.cniConfig.Plugins[0].Type() == "flannel" && validNetworkName.MatchString(i.cniConfig.Name)
			return slices.Concat(
				check.When(i.network.Backend.Type != "vxlan", "Backend.Type (must be vxlan)"),
				check.When(i.network.EnableIPv6, "EnableIPv6 (must be false)"),
				check.When(!i.flag("ip-masq", false), "--ip-masq (must be on)"),
				check.When(!i.flag("kube-subnet-mgr", false), "--kube-subnet-mgr (must be on)"),
				check.When(!i.flag("iptables-forward-rules", true), "--iptables-forward-rules (must be on)"),
				check.When(withCNIConfig && !usual, "cni-conf.json (must be a named CNI config that starts with flannel)"))
		}),
	}
}
