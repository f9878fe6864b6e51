package check

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

// Claims returns every CIDR that the new pod CIDR must avoid, other than the old plugin's pools.
func (in Input) Claims() []inventory.Claim {
	claims := in.Inventory.Claims()
	for _, cidr := range in.Notes.Reserved {
		claims = append(claims, inventory.Claim{Range: cidr, By: "a node network or a CIDR that " + in.Plan.From.Plugin + " knows of"})
	}
	return claims
}

// MentionedNetworks returns the CIDRs that objects name and that seem to be other networks, for the new pod CIDR to avoid.
// It leaves out whole private blocks, and a CIDR of a pod CIDR's size that is listed beside the old one:
// users are told to add the new one there.
func (in Input) MentionedNetworks() []netip.Prefix {
	var networks []netip.Prefix
	for _, mention := range in.Mentions.All() {
		listsPods := slices.ContainsFunc(mention.Ranges, func(cidr netip.Prefix) bool { return slices.Contains(in.Plan.From.CIDRs, cidr) })
		for _, cidr := range mention.Ranges {
			podSized := cidr.Addr().Is6() || cidr.Bits() <= 16
			if cidr.Bits() > 12 && !in.Plan.From.Overlaps(cidr) && (!listsPods || !podSized) {
				networks = append(networks, cidr)
			}
		}
	}
	return networks
}

func podCIDRChecks() []Check {
	blocks := func(in Input) int { return in.Plan.To.Blocks() }
	capacity := func(in Input) string {
		return fmt.Sprintf("%s holds %d blocks of /%d for %d nodes",
			strings.Join(in.Plan.To.Ranges(), ", "), blocks(in), in.Plan.To.NodeBits, len(in.Inventory.Nodes))
	}
	return []Check{{
		Name: "cidr-overlap", Severity: Block, Waivable: true, Needs: Needs{inventory.Nodes, inventory.Services, inventory.HostFacts},
		Message: "the new pod CIDR overlaps addresses in use",
		Remedy:  "leave out --pod-cidr to have an unused CIDR chosen",
		Find: func(in Input) []Violation {
			return Where(in.Claims(),
				func(c inventory.Claim) string { return fmt.Sprintf("%s (%s)", c.Range, c.By) },
				func(c inventory.Claim) bool {
					return in.Plan.To.Overlaps(c.Range) && !in.Plan.From.Covers(c.Range) && (!c.ForPods || !in.Notes.TakesPodRange)
				})
		},
	}, {
		Name: "cidr-reused", Severity: Block,
		Message: "the new pod CIDR overlaps the old one, and only a pod's IP tells which network it is on",
		Remedy:  "leave out --pod-cidr to have an unused CIDR chosen",
		Find: func(in Input) []Violation {
			var found []Violation
			for _, cidr := range in.Plan.From.CIDRs {
				found = append(found, When(in.Plan.To.Overlaps(cidr), cidr.String())...)
			}
			return found
		},
	}, {
		Name: "cidr-too-small", Severity: Block, Needs: Needs{inventory.Nodes},
		Message: "the new pod CIDR cannot give every node a block with room for its pods",
		Remedy:  "give a larger --pod-cidr, or leave it out to have one chosen",
		Find: func(in Input) []Violation {
			// A block loses its first and last address, its router and a health endpoint.
			cramped := slices.ContainsFunc(in.Plan.To.CIDRs, func(cidr netip.Prefix) bool {
				return 1<<min(30, cidr.Addr().BitLen()-in.Plan.To.BlockBits(cidr))-4 < in.MaxPods()
			})
			return When(blocks(in) < max(1, len(in.Inventory.Nodes)) || cramped, capacity(in))
		},
	}, {
		Name: "cidr-tight", Severity: Warn, Waivable: true,
		Message: "the new pod CIDR leaves no room for the cluster to double",
		Remedy:  "give a larger --pod-cidr if the cluster will grow",
		Find: func(in Input) []Violation {
			nodes := len(in.Inventory.Nodes)
			return When(blocks(in) >= nodes && blocks(in) < 2*nodes, capacity(in))
		},
	}, {
		Name: "cidr-not-public", Severity: Block, Waivable: true,
		Message: "pods reach the outside with public addresses of their own, and the new pod CIDR is private",
		Remedy:  "give a public CIDR of yours with --pod-cidr",
		Find: func(in Input) []Violation {
			return Where(in.Plan.To.CIDRs, netip.Prefix.String, func(cidr netip.Prefix) bool {
				family := plan.FamilyOf(cidr.Addr())
				return !in.Plan.From.Masquerades(family) && plan.Private(cidr) && !slices.ContainsFunc(in.Plan.From.In(family).CIDRs, plan.Private)
			})
		},
	}, {
		Name: "stray-addresses", Severity: Block, Needs: Needs{inventory.Pods},
		Message: "these pods have an IP outside the old plugin's IP pools, so the migration would miss them",
		Remedy:  "recreate them",
		Find: func(in Input) []Violation {
			var found []Violation
			for _, pod := range in.Pods {
				held := pods.Addresses(pod)
				stray := len(held) > 0 && len(in.Plan.From.CIDRs) > 0 && !in.Notes.Assumed && !slices.ContainsFunc(held, in.Plan.From.Contains) && !pods.Ours(pod)
				found = append(found, When(stray, pods.Name(pod))...)
			}
			return found
		},
	}, {
		Name: "new-source-range", Severity: Warn, Waivable: true,
		Message: "pods get new IPs, and allowlists that name the old pod CIDR (trusted proxies, " +
			"database host rules) will not match them",
		Remedy: "add the new pod CIDR to them first, outside the cluster too, " +
			"but leave kube-controller-manager's --cluster-cidr as it is",
		Find: func(in Input) []Violation {
			return When(len(in.Plan.From.CIDRs) > 0, strings.Join(in.Plan.From.Ranges(), ", ")+" becomes "+strings.Join(in.Plan.To.Ranges(), ", "))
		},
	}, {
		Name: "old-range-named", Severity: Warn, Waivable: true, Needs: Needs{inventory.ConfigMaps, inventory.Services},
		Message: "these name the old pod CIDR and not the new, in their data, arguments, environment, annotations or source ranges",
		Remedy:  "add the new pod CIDR beside it first",
		Find:    oldCIDRReferences,
	}, {
		Name: "node-pod-cidr-unmatched", Severity: Warn, Waivable: true, Needs: Needs{inventory.Nodes},
		Message: "the podCIDR of these nodes lies in no ClusterCIDR that selects them, so it may be allocated twice; " +
			"the new pod CIDR avoids it too",
		Remedy: "add a ClusterCIDR that covers it, or fix the nodes' labels",
		Find: func(in Input) []Violation {
			return in.Nodes(func(node *corev1.Node) bool {
				return len(in.ClusterCIDRs) > 0 && slices.ContainsFunc(node.Spec.PodCIDRs, func(podCIDR string) bool {
					return !slices.ContainsFunc(in.ClusterCIDRs, func(c inventory.ClusterCIDR) bool { return serves(c, node, podCIDR) })
				})
			})
		},
	}, {
		Name: "node-without-pod-cidr", Severity: Warn, Waivable: true, Needs: Needs{inventory.Nodes},
		Message: "these nodes have no podCIDR, which neither plugin needs here",
		Remedy:  "never set the new plugin's IPAM to one that uses it",
		Find: func(in Input) []Violation {
			return in.Nodes(func(node *corev1.Node) bool { return len(node.Spec.PodCIDRs) == 0 })
		},
	}}
}

func serves(c inventory.ClusterCIDR, node *corev1.Node, podCIDR string) bool {
	if selector := c.Spec.NodeSelector; selector != nil && len(selector.NodeSelectorTerms) > 0 {
		if selected, _ := scheduling.MatchNodeSelectorTerms(node, selector); !selected {
			return false
		}
	}
	block, valid := inventory.ParseRange(podCIDR)
	return valid && slices.ContainsFunc([]string{c.Spec.IPv4, c.Spec.IPv6}, func(text string) bool {
		whole, valid := inventory.ParseRange(text)
		return valid && plan.Covers(whole, block)
	})
}

func oldCIDRReferences(in Input) []Violation {
	var violations []Violation
	add := func(kind string, object metav1.Object, texts ...string) {
		ranges := inventory.RangesIn(strings.Join(slices.AppendSeq(texts, maps.Values(object.GetAnnotations())), " "))
		named := slices.ContainsFunc(ranges, func(cidr netip.Prefix) bool { return !cidr.IsSingleIP() && in.Plan.From.Overlaps(cidr) })
		violations = append(violations, When(named && !slices.ContainsFunc(ranges, in.Plan.To.Overlaps), kind+" "+pods.Name(object))...)
	}
	ofOldPlugin := func(name string) bool {
		return strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(name, "kube-"), "rke2-"), in.Plan.From.Plugin+"-")
	}
	for _, configMap := range in.ConfigMaps {
		// Other findings speak of kube-proxy's, and kubeadm's must stay as it is.
		known := configMap.Namespace == kube.System && slices.Contains([]string{"kube-proxy", "kubeadm-config", mark.Name}, configMap.Name)
		if !known && !ofOldPlugin(configMap.Name) {
			add("ConfigMap", configMap, slices.Collect(maps.Values(configMap.Data))...)
		}
	}
	for _, service := range in.Services {
		add("Service", service, service.Spec.LoadBalancerSourceRanges...)
	}
	for _, c := range in.Controllers() {
		texts := slices.Collect(maps.Values(c.Template.Annotations))
		for _, container := range slices.Concat(c.Template.Spec.InitContainers, c.Template.Spec.Containers) {
			texts = slices.Concat(texts, container.Command, container.Args)
			for _, variable := range container.Env {
				texts = append(texts, variable.Value)
			}
		}
		if !ofOldPlugin(c.Name) && c.Name != "kube-proxy" {
			add(c.Kind, c, texts...)
		}
	}
	return violations
}
