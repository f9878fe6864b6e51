package planner

import (
	"cmp"
	"net/netip"
	"slices"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/features/kubeproxy"
)

// choosePodCIDRs gives the new plugin the CIDRs that the user asked for, and a free one for each other family.
// policed are the addresses that some policy treats otherwise than it does the old pods.
func choosePodCIDRs(in check.Input, asked, policed []netip.Prefix) error {
	from, to := in.Plan.From, &in.Plan.To
	to.NodeBits = plan.NodeBits(in.MaxPods())
	to.CIDRs = slices.Clone(asked)
	in.Notes.Chosen = len(asked) == 0
	if from.Has(plan.IPv6) || to.Has(plan.IPv6) {
		to.NodeBits6 = 128 - (32 - to.NodeBits)
	}
	taken := slices.Clone(from.CIDRs)
	var addresses []netip.Prefix
	for _, claim := range in.Claims() {
		if claim.Mentioned {
			addresses = append(addresses, claim.Range)
		} else {
			taken = append(taken, claim.Range)
		}
	}
	// Best is a CIDR that nothing names, and that every rule treats as it does the old one. Each later choice avoids less.
	networks := in.MentionedNetworks()
	choices := [][]netip.Prefix{
		slices.Concat(taken, addresses, policed, networks),
		slices.Concat(taken, addresses, policed),
		slices.Concat(taken, addresses, networks),
		slices.Concat(taken, addresses),
		taken,
	}
	for _, family := range []plan.Family{plan.IPv4, plan.IPv6} {
		if to.Has(family) || family == plan.IPv6 && !from.Has(family) {
			continue
		}
		free, found := firstFree(*to, family, len(in.Inventory.Nodes), choices)
		if beside, fits := besideClusterCIDR(in, choices[0]); fits && family == plan.IPv4 {
			free = beside
		}
		if !found {
			return fault.Refused("found no free private %s CIDR for the new pods; give one with --pod-cidr", family)
		}
		to.CIDRs = append(to.CIDRs, free)
	}
	slices.SortStableFunc(to.CIDRs, func(a, b netip.Prefix) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return nil
}

// besideClusterCIDR returns an IPv4 CIDR that lets the run widen kube-proxy's clusterCIDR, where it can change that.
func besideClusterCIDR(in check.Input, avoided []netip.Prefix) (netip.Prefix, bool) {
	for _, known := range inventory.RangesIn(kubeproxy.Editable(in).Before) {
		if free, found := plan.FreeRangeBeside(known, avoided, len(in.Inventory.Nodes), in.Plan.To.NodeBits); found {
			_, safe := in.Widened([]netip.Prefix{known, free})
			return free, safe
		}
	}
	return netip.Prefix{}, false
}

func firstFree(to plan.Network, family plan.Family, nodes int, choices [][]netip.Prefix) (free netip.Prefix, found bool) {
	for _, avoided := range choices {
		if family == plan.IPv6 {
			free, found = plan.FreeRange6(avoided, to.NodeBits6)
		} else {
			free, found = plan.FreeRange(avoided, nodes, to.NodeBits)
		}
		if found {
			break
		}
	}
	return free, found
}
