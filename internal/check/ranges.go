package check

import (
	"fmt"
	"slices"
	"strings"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

// Claims returns every range that the new one must avoid.
func (in Input) Claims() []inventory.Claim {
	claims := in.Inventory.Claims()
	for _, cidr := range in.Plan.From.CIDRs {
		claims = append(claims, inventory.Claim{Range: cidr, By: "a pool of " + in.Plan.From.Plugin})
	}
	return claims
}

func rangeChecks() []Check {
	blocks := func(in Input) int { return plan.Blocks(in.Plan.To.CIDRs, in.Plan.To.NodeBits) }
	capacity := func(in Input) string {
		return fmt.Sprintf("%s holds %d blocks of /%d for %d nodes",
			strings.Join(in.Plan.To.Ranges(), ", "), blocks(in), in.Plan.To.NodeBits, len(in.Inventory.Nodes))
	}
	return []Check{{
		Name: "cidr-overlap", Severity: Block, Waivable: true,
		Message: "the new pod range overlaps addresses in use",
		Remedy:  "leave out --pod-cidr to have a free range chosen",
		Find: func(in Input) []string {
			return Where(in.Inventory.Claims(),
				func(c inventory.Claim) string { return fmt.Sprintf("%s (%s)", c.Range, c.By) },
				func(c inventory.Claim) bool {
					return in.Plan.To.Overlaps(c.Range) && !in.Plan.From.Contains(c.Range.Addr())
				})
		},
	}, {
		Name: "cidr-reused", Severity: Block,
		Message: "the new pod range overlaps the old one, and addresses are what tells the two networks apart",
		Remedy:  "leave out --pod-cidr to have a free range chosen",
		Find: func(in Input) []string {
			var found []string
			for _, cidr := range in.Plan.From.CIDRs {
				found = append(found, When(in.Plan.To.Overlaps(cidr), cidr.String())...)
			}
			return found
		},
	}, {
		Name: "cidr-too-small", Severity: Block,
		Message: "the new pod range cannot give every node a block with room for its pods",
		Remedy:  "give a larger --pod-cidr, or leave it out to have one chosen",
		Find: func(in Input) []string {
			// A block loses its first and last address, its router and a health endpoint.
			return When(blocks(in) < len(in.Inventory.Nodes) || 1<<(32-in.Plan.To.NodeBits)-4 < in.MaxPods(), capacity(in))
		},
	}, {
		Name: "cidr-tight", Severity: Warn, Waivable: true,
		Message: "the new pod range leaves no room for the cluster to double",
		Remedy:  "give a larger --pod-cidr if the cluster will grow",
		Find: func(in Input) []string {
			nodes := len(in.Inventory.Nodes)
			return When(blocks(in) >= nodes && blocks(in) < 2*nodes, capacity(in))
		},
	}, {
		Name: "stray-addresses", Severity: Block,
		Message: "these pods hold an address outside the old plugin's pools, so a run would not see them",
		Remedy:  "recreate them",
		Find: func(in Input) []string {
			var found []string
			for _, pod := range in.Pods {
				held := pods.Addresses(pod)
				stray := len(held) > 0 && len(in.Plan.From.CIDRs) > 0 && !slices.ContainsFunc(held, in.Plan.From.Contains) && !pods.Ours(pod)
				found = append(found, When(stray, pods.Name(pod))...)
			}
			return found
		},
	}, {
		Name: "new-source-range", Severity: Warn, Waivable: true,
		Message: "pods get new addresses, and lists that name the old range (trusted proxies, database host rules) will not match them",
		Remedy:  "add the new range to such lists first; after cleanup, make it kube-proxy's clusterCIDR, but leave kube-controller-manager's --cluster-cidr as it is",
		Find: func(in Input) []string {
			return []string{strings.Join(in.Plan.From.Ranges(), ", ") + " becomes " + strings.Join(in.Plan.To.Ranges(), ", ")}
		},
	}}
}
