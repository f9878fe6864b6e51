package cilium

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/internal/shadow"
)

type policy = *networkingv1.NetworkPolicy

func policiesWhere(in check.Input, trips func(policy) bool) []check.Hit {
	return check.Where(in.NetworkPolicies, func(p policy) string { return pods.Name(p) }, trips)
}

func peersOf(p policy) []networkingv1.NetworkPolicyPeer {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range p.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range p.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	return peers
}

// policyChecks find NetworkPolicy that means one thing today and another to Cilium.
func policyChecks() []check.Check {
	return []check.Check{{
		Name: "policy-ipblock", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.NetworkPolicies, inventory.Nodes},
		Message: "an ipBlock in these policies covers pods or nodes, and Cilium matches neither by address, so that traffic would be dropped",
		Remedy:  "admit pods by selector, and nodes with --set 'policyCIDRMatchMode={nodes}'; then waive what you have seen to",
		Find: func(in check.Input) []check.Hit {
			inside := slices.Clone(in.Plan.From.CIDRs)
			for address := range in.NodeAddresses() {
				inside = append(inside, netip.PrefixFrom(address, address.BitLen()))
			}
			return policiesWhere(in, func(p policy) bool {
				return slices.ContainsFunc(peersOf(p), func(peer networkingv1.NetworkPolicyPeer) bool {
					return peer.IPBlock != nil && slices.ContainsFunc(inside, func(cidr netip.Prefix) bool { return admits(peer.IPBlock, cidr) })
				})
			})
		},
	}, {
		Name: "policy-new-range", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.NetworkPolicies},
		Message: "an ipBlock in these policies takes in the new pod range but not the old, so the old plugin would admit every moved pod",
		Remedy:  "add the new range to the block's except list, or give another --pod-cidr",
		Find: func(in check.Input) []check.Hit {
			return policiesWhere(in, func(p policy) bool {
				return slices.ContainsFunc(peersOf(p), func(peer networkingv1.NetworkPolicyPeer) bool {
					admitted := func(cidr netip.Prefix) bool { return admits(peer.IPBlock, cidr) }
					return peer.IPBlock != nil && slices.ContainsFunc(in.Plan.To.CIDRs, admitted) && !slices.ContainsFunc(in.Plan.From.CIDRs, admitted)
				})
			})
		},
	}, {
		Name: "policy-ignored-label", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.NetworkPolicies},
		Message: "these policies select pods by a label that Cilium leaves out of identities, so they would select none or all",
		Remedy:  "select by another label",
		Find: with(func(in check.Input, d details) []check.Hit {
			deriver, err := shadow.NewDeriver(d.Identity)
			if err != nil {
				return nil
			}
			return policiesWhere(in, func(p policy) bool {
				keys := keysOf(&p.Spec.PodSelector)
				for _, peer := range peersOf(p) {
					keys = append(keys, keysOf(peer.PodSelector)...)
				}
				return slices.ContainsFunc(keys, deriver.Ignores)
			})
		}),
	}, {
		Name: "policy-dormant-rules", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.NetworkPolicies},
		Message: "these policies have rules for a direction that policyTypes does not list; Cilium would enforce them, and deny the rest",
		Remedy:  "delete those rules",
		Find: func(in check.Input) []check.Hit {
			return policiesWhere(in, func(p policy) bool {
				types := p.Spec.PolicyTypes
				return len(types) > 0 && (len(p.Spec.Ingress) > 0 && !slices.Contains(types, networkingv1.PolicyTypeIngress) ||
					len(p.Spec.Egress) > 0 && !slices.Contains(types, networkingv1.PolicyTypeEgress))
			})
		},
	}, {
		Name: "sctp", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.Pods, inventory.Services},
		Message: "these use SCTP, which Cilium drops by default",
		Remedy:  "pass --set sctp.enabled=true",
		Find: with(func(in check.Input, d details) []check.Hit {
			if d.SCTP {
				return nil
			}
			return append(in.Workloads(func(t inventory.Template) bool {
				return anyPort(t.Spec, func(port corev1.ContainerPort) bool { return port.Protocol == corev1.ProtocolSCTP })
			}), check.Where(in.Services, func(s *corev1.Service) string { return pods.Name(s) }, func(s *corev1.Service) bool {
				return slices.ContainsFunc(s.Spec.Ports, func(port corev1.ServicePort) bool { return port.Protocol == corev1.ProtocolSCTP })
			})...)
		}),
	}}
}

// admits reports whether the block may match an address of the range.
func admits(block *networkingv1.IPBlock, cidr netip.Prefix) bool {
	allowed, err := netip.ParsePrefix(block.CIDR)
	if err != nil || !allowed.Overlaps(cidr) {
		return false
	}
	if allowed.Bits() > cidr.Bits() {
		cidr = allowed
	}
	return !slices.ContainsFunc(block.Except, func(text string) bool {
		except, err := netip.ParsePrefix(text)
		return err == nil && except.Bits() <= cidr.Bits() && except.Contains(cidr.Addr())
	})
}

func keysOf(selector *metav1.LabelSelector) []string {
	if selector == nil {
		return nil
	}
	var keys []string
	for key := range selector.MatchLabels {
		keys = append(keys, key)
	}
	for _, expression := range selector.MatchExpressions {
		keys = append(keys, expression.Key)
	}
	return keys
}

func anyPort(spec *corev1.PodSpec, chosen func(corev1.ContainerPort) bool) bool {
	return slices.ContainsFunc(slices.Concat(spec.Containers, spec.InitContainers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, chosen)
	})
}
