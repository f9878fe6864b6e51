package target

import (
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/internal/side"
)

// Checks returns the hazards of moving to Calico.
func (Calico) Checks() []check.Check {
	return []check.Check{side.IPVSCheck(), {
		Name: "calico-manifest", Severity: check.Block,
		Message: "Calico cannot be installed beside the old plugin as this says",
		Remedy:  "pass upstream's calico-vxlan.yaml or calico.yaml with --manifest FILE, and make other changes after cleanup",
		Find: func(in check.Input) []check.Violation {
			d, err := side.DetailsIn(&in.Plan.To)
			if err != nil {
				return check.When(true, "no --manifest")
			}
			return check.All(d.Conflicts)
		},
	}, {
		Name: "calico-present", Severity: check.Block, Needs: check.Needs{inventory.DaemonSets, inventory.HostFacts},
		Message: "Calico is here already, or was; its old state would mislead the new one, and a rollback deletes all of Calico",
		Remedy:  "uninstall it, and delete its CRDs and its state on the nodes",
		Find: func(in check.Input) []check.Violation {
			return slices.Concat(
				check.Objects(in.DaemonSets, func(set *appsv1.DaemonSet) bool {
					return calico.Container(set, calico.NodeContainer) != nil
				}),
				check.Where(in.CRDs, schema.GroupResource.String, func(r schema.GroupResource) bool {
					return strings.HasSuffix(r.Group, calico.ViewGroup)
				}),
				in.HostsWhere(func(facts host.Facts) bool {
					return slices.ContainsFunc(slices.Concat(facts.Links, facts.Configs), func(name string) bool {
						return strings.Contains(name, "calico")
					})
				}))
		},
	}, {
		Name: "calico-range-masqueraded", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.ConfigMaps},
		Message: "kube-proxy masquerades calls to a Service from outside its clusterCIDR, so policy would not know Calico's pods",
		Remedy:  "give a --pod-cidr within it, or first widen or empty kube-proxy's clusterCIDR",
		Find: func(in check.Input) []check.Violation {
			local := plan.Network{CIDRs: inventory.RangesIn(in.ClusterCIDRDuringRun())}
			return check.Where(in.Plan.To.CIDRs, netip.Prefix.String, func(cidr netip.Prefix) bool {
				return len(local.CIDRs) > 0 && !local.Covers(cidr)
			})
		},
	}, {
		Name: "calico-host-ports", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.HostFacts},
		Message: "Calico's CNI config has another name than the old one, so these would keep their host ports' old rules, " +
			"and be unreachable there",
		Remedy: "give the CNI config the old one's name, in the manifest's cni_network_config",
		Find: func(in check.Input) (violations []check.Violation) {
			d, _ := side.DetailsIn(&in.Plan.To)
			for _, facts := range in.Hosts {
				if d.ListName != "" && d.ListName != facts.Name &&
					slices.ContainsFunc(facts.Chained, func(p host.Plugin) bool { return p.Type() == "portmap" }) {
					return check.Because("that is "+facts.Name,
						in.Workloads(func(t inventory.Template) bool { return pods.HasHostPort(t.Spec) }))
				}
			}
			return nil
		},
	}}
}
