package detect

import (
	"cmp"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/internal/nodeip"
)

// PolicyOnly fills in the plan with the Calico in Canal, and returns the name of its CNI config.
func PolicyOnly(in check.Input) (networkName string, err error) {
	found, err := Find(in.Inventory)
	if err != nil {
		return "", err
	}
	if !found.IsCanal() {
		return "", fault.Refused("found no Canal: no DaemonSet runs calico-node over Flannel's network; check --context and -f, or leave out --from")
	}
	version, _ := found.Version()
	d := found.Details(in.Plan.To)
	d.Pin, d.IPv6, d.IPIP = nodeip.Pin{}, nodeip.Pin{}, false
	in.Plan.From = plan.Network{
		Description: "Calico " + version, LinkPrefix: calico.LinkPrefix, ForwardChain: calico.ForwardChain,
		ConfigFile: found.CNIConfigFile(), Programs: found.programInstaller(), Details: kube.MustJSON(d),
	}
	found.describeInstaller(in)
	// calico-node makes a pool although no pod gets an address from it, and the placeholder must not overlap that.
	for _, pool := range found.Pools {
		in.Notes.Reserved = append(in.Notes.Reserved, inventory.RangesIn(pool.Spec.CIDR)...)
	}
	return cmp.Or(found.CNIConfig().Name, "k8s-pod-network"), nil
}
