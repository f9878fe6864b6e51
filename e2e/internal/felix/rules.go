package felix

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	calicov3 "github.com/projectcalico/api/pkg/apis/projectcalico/v3"
	"github.com/projectcalico/api/pkg/lib/numorstring"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

var numbers = map[string]string{"1": "ICMP", "6": "TCP", "17": "UDP", "132": "SCTP"}

func is(protocol *numorstring.Protocol, name string) bool {
	return protocol.String() == name || numbers[protocol.String()] == name
}

func within(nets []string, address netip.Addr) bool {
	return slices.ContainsFunc(nets, func(text string) bool { return netip.MustParsePrefix(text).Contains(address) })
}

func hasPort(f Flow, name string) bool {
	return f.To.Pod != nil && slices.ContainsFunc(f.To.Pod.Spec.Containers[0].Ports, func(port corev1.ContainerPort) bool {
		return port.Name == name && int(port.ContainerPort) == f.Port && string(cmp.Or(port.Protocol, corev1.ProtocolTCP)) == f.Protocol
	})
}

func onPort(ports []numorstring.Port, f Flow) bool {
	return slices.ContainsFunc(ports, func(port numorstring.Port) bool {
		return port.PortName != "" && hasPort(f, port.PortName) || int(port.MinPort) <= f.Port && f.Port <= int(port.MaxPort)
	})
}

func (c *Cluster) matcher(rule calicov3.Rule, home string) func(Flow) bool {
	source, destination := c.endMatcher(rule.Source, home), c.endMatcher(rule.Destination, home)
	return func(f Flow) bool {
		return (rule.Protocol == nil || is(rule.Protocol, f.Protocol)) && (rule.NotProtocol == nil || !is(rule.NotProtocol, f.Protocol)) &&
			(rule.ICMP == nil || *rule.ICMP.Type == f.Port) && (rule.NotICMP == nil || *rule.NotICMP.Type != f.Port) &&
			(rule.IPVersion == nil || *rule.IPVersion == 4) &&
			(len(rule.Destination.Ports) == 0 || onPort(rule.Destination.Ports, f)) && !onPort(rule.Destination.NotPorts, f) &&
			source(f.From) && destination(f.To)
	}
}

// ipSet is Felix's set of addresses for a selector: those of the pods and network sets whose labels it holds for.
func (c *Cluster) ipSet(holds func(map[string]string) bool) func(End) bool {
	known := map[End]bool{}
	return func(end End) bool {
		if _, cached := known[end]; !cached {
			known[end] = end.Pod != nil && holds(c.labelsOf(end.Pod)) || slices.ContainsFunc(c.sets, func(set calicov3.NetworkSet) bool {
				return within(set.Spec.Nets, end.Address) && holds(c.inNamespace(set.Namespace, set.Labels))
			})
		}
		return known[end]
	}
}

func (c *Cluster) endMatcher(e calicov3.EntityRule, home string) func(End) bool {
	accounts := *cmp.Or(e.ServiceAccounts, &calicov3.ServiceAccountMatch{})
	selective := e.Selector != "" || e.NamespaceSelector != "" || e.ServiceAccounts != nil || e.NotSelector != "" && home != ""
	selected := c.ipSet(func(all map[string]string) bool {
		namespace := all["projectcalico.org/namespace"]
		inScope := home == "" || namespace == home
		if e.NamespaceSelector != "" {
			inScope = evaluation{labels: all, prefix: "pcns.", all: namespace != "", global: namespace == ""}.holds(e.NamespaceSelector)
		}
		return inScope && evaluation{labels: all, all: true}.holds(e.Selector) && evaluation{labels: all, prefix: "pcsa.", all: true}.holds(accounts.Selector) &&
			(len(accounts.Names) == 0 || slices.Contains(accounts.Names, all["projectcalico.org/serviceaccount"]))
	})
	shunned := c.ipSet(func(all map[string]string) bool { return evaluation{labels: all, all: true}.holds(e.NotSelector) })
	return func(end End) bool {
		// A list with no range of the packet's family drops the rule for that family.
		dropped := len(e.NotNets) > 0 && !slices.ContainsFunc(e.NotNets, func(text string) bool { return !strings.Contains(text, ":") })
		return !dropped && (len(e.Nets) == 0 || within(e.Nets, end.Address)) && !within(e.NotNets, end.Address) &&
			(!selective || selected(end)) && (e.NotSelector == "" || !shunned(end))
	}
}

func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(labels.Set(set))
}

func (c *Cluster) nativeSteps(pod *corev1.Pod, ingress bool) []step {
	var steps []step
	for _, p := range c.Natives {
		kind, rules := networkingv1.PolicyTypeEgress, p.Spec.Egress
		if ingress {
			kind, rules = networkingv1.PolicyTypeIngress, nil
			for _, rule := range p.Spec.Ingress {
				rules = append(rules, networkingv1.NetworkPolicyEgressRule{Ports: rule.Ports, To: rule.From})
			}
		}
		if p.Namespace != pod.Namespace || !selects(&p.Spec.PodSelector, pod.Labels) || !slices.Contains(p.Spec.PolicyTypes, kind) {
			continue
		}
		key := p.Namespace + "/knp.default." + p.Name
		if c.TiesByName {
			key = p.Name + "/" + p.Namespace + "/KubernetesNetworkPolicy"
		}
		steps = append(steps, step{1000, key, func(f Flow) calicov3.Action {
			peer := f.To
			if ingress {
				peer = f.From
			}
			for _, rule := range rules {
				if (len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(entry networkingv1.NetworkPolicyPeer) bool { return c.isPeer(entry, p.Namespace, peer) })) &&
					(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(port networkingv1.NetworkPolicyPort) bool { return isPort(port, f) })) {
					return calicov3.Allow
				}
			}
			return ""
		}})
	}
	return steps
}

func (c *Cluster) isPeer(entry networkingv1.NetworkPolicyPeer, home string, end End) bool {
	if entry.IPBlock != nil {
		return within([]string{entry.IPBlock.CIDR}, end.Address) && !within(entry.IPBlock.Except, end.Address)
	}
	return end.Pod != nil && selects(entry.PodSelector, end.Pod.Labels) && selects(entry.NamespaceSelector, c.NamespaceLabels(end.Pod.Namespace)) &&
		(entry.NamespaceSelector != nil || end.Pod.Namespace == home)
}

func isPort(port networkingv1.NetworkPolicyPort, f Flow) bool {
	switch {
	case string(*cmp.Or(port.Protocol, new(corev1.ProtocolTCP))) != f.Protocol:
		return false
	case port.Port == nil:
		return true
	case port.Port.StrVal != "":
		return hasPort(f, port.Port.StrVal)
	}
	return int(port.Port.IntVal) <= f.Port && f.Port <= int(*cmp.Or(port.EndPort, &port.Port.IntVal))
}
