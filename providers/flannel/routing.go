package flannel

import (
	"net/netip"
	"slices"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
)

// Routing is the Flannel in Canal: flanneld alone, in a DaemonSet and with a CNI config that are another plugin's.
type Routing struct{ flannel Flannel }

// NewRouting returns it as a part of a run's source.
func NewRouting(env *providers.Env) Routing { return Routing{New(env)} }

// Detect returns the network as far as flanneld decides it. networkName is that of the CNI config.
// Where saved files lack flanneld, it goes by the CIDRs that Kubernetes has set aside for pods.
func (Routing) Detect(in check.Input, networkName string) (plan.Network, error) {
	if in.Notes.Assumed = in.Files != nil && !Runs(in.Inventory); in.Notes.Assumed {
		return plan.Network{Description: "Flannel, which the files do not show", CIDRs: assumedCIDRs(in.Inventory), Overlay: true,
			TunnelPort: defaultPort}, nil
	}
	if !validNetworkName.MatchString(networkName) {
		return plan.Network{}, fault.Refused("%q is not a valid name for a CNI config; correct it in Canal's ConfigMap", networkName)
	}
	found, err := detect(in.Inventory)
	if err != nil {
		return plan.Network{}, err
	}
	return found.routing(in.Inventory, networkName), nil
}

func assumedCIDRs(inv *inventory.Inventory) []netip.Prefix {
	cidrs := inventory.RangesIn(inv.KubeProxy().ClusterCIDR)
	for _, claim := range inv.Claims() {
		if claim.ForPods {
			cidrs = append(cidrs, claim.Range)
		}
	}
	if cidrs = slices.DeleteFunc(cidrs, func(cidr netip.Prefix) bool { return !cidr.Addr().Is4() }); len(cidrs) == 0 {
		return nil
	}
	return []netip.Prefix{plan.Supernet(cidrs)}
}

// Checks returns the hazards in flanneld's settings.
func (Routing) Checks() []check.Check { return []check.Check{settingsCheck(false)} }

// KeepSources returns the step that Flannel needs in nftables mode, or none.
func (r Routing) KeepSources() workflow.Steps { return r.flannel.KeepSources() }

// FreeAddresses returns the step that releases leaked pod IPs before a rollback moves pods.
func (r Routing) FreeAddresses() workflow.Step { return r.flannel.FreeAddresses() }

// Cleanup removes what flanneld has left, once it has been stopped.
func (r Routing) Cleanup() workflow.Steps {
	return workflow.List(r.flannel.cleanHosts(), r.flannel.cleanTables(), r.flannel.deleteObjects())
}
