package ruleset

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"

	calicov3 "github.com/projectcalico/api/pkg/apis/projectcalico/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/policy"
	"example.com/cni-migrate/internal/text"
	"example.com/cni-migrate/providers/calico/internal/selector"
)

// side is the source or the destination of a rule. own is true for the side of the selected pods, where only pods can match.
type side struct {
	*reader
	rule *policy.Rule
	own  bool
}

func (s side) at(addresses policy.Addresses) (policy.Peers, error) {
	if !s.own {
		return s.world.At(addresses, s.rule)
	}
	pods, err := s.world.PodsAt(addresses)
	return policy.Peers{Pods: pods}, err
}

// selectorsOf returns the selector that a source or destination must match, and the one that it must not. must is nil if
// addresses unknown to Calico match too.
func selectorsOf(end calicov3.EntityRule, ownNamespace string) (must, mustNot *selector.Expr, err error) {
	accounts := *cmp.Or(end.ServiceAccounts, &calicov3.ServiceAccountMatch{})
	var errs [4]error
	var pod, account, namespace, not selector.Expr
	pod, errs[0] = parse(end.Selector, "", selector.Expr{})
	account, errs[1] = parse(accounts.Selector, accountPrefix, selector.Expr{})
	namespace, errs[2] = parse(end.NamespaceSelector, namespacePrefix, has(namespaceLabel))
	not, errs[3] = parse(end.NotSelector, "", selector.Expr{})
	if len(accounts.Names) > 0 {
		account = both(account, selector.Expr{Op: selector.In, Key: accountLabel, Values: accounts.Names})
	}
	if end.NamespaceSelector == "" {
		namespace = scope(ownNamespace)
	}
	if end.NotSelector != "" {
		mustNot = &not
	}
	if end.Selector+accounts.Selector+end.NamespaceSelector != "" || len(accounts.Names) > 0 || mustNot != nil && ownNamespace != "" {
		must = new(both(namespace, pod, account))
	}
	return must, mustNot, cmp.Or(errs[:]...)
}

// matching returns the pods that a selector matches, and the addresses of the network sets and host endpoints that it matches.
func (s side) matching(e selector.Expr) (policy.Pods, policy.Addresses, error) {
	var addresses policy.Addresses
	inherited := e.Any(func(leaf selector.Expr) bool {
		return strings.HasPrefix(leaf.Key, namespacePrefix) && leaf.Key != namespacePrefix+nameLabel && leaf.Key != namespacePrefix+corev1.LabelMetadataName
	})
	if inherited {
		for _, set := range s.addressSets.withoutNamespace {
			if !s.own || set.addresses.Overlaps(s.world.Pools) {
				return nil, addresses, policy.Refusal{Reason: "whether it matches NetworkSet " + set.name + " depends on the " +
					"labels of its Namespace, which is not in the input", Remedy: "add the Namespace to the input"}
			}
		}
	}
	var names []string
	var matched []policy.Addresses
	for _, set := range s.addressSets.matching(e) {
		names, matched = append(names, set.kind+" "+set.name), append(matched, set.addresses)
	}
	switch {
	case s.own:
	case len(names) == 1:
		s.rule.Note(policy.Snapshot, "it matches %s, and is translated to its current addresses", names[0])
	case len(names) > 1:
		s.rule.Note(policy.Snapshot, "it matches %s, and is translated to their current addresses", text.Some(names))
	}
	pods, err := s.pods(e, s.rule)
	return pods, addresses.Or(matched...), err
}

// peers returns everything that a source or destination matches. nets is the addresses that its nets, notNets and ipVersion
// match.
func (s side) peers(end calicov3.EntityRule, nets policy.Addresses) (policy.Peers, error) {
	must, mustNot, err := selectorsOf(end, s.rule.Policy.Namespace)
	if err != nil {
		return policy.Peers{}, err
	}
	// Within nets, a pod matches by its labels, and any peer matches if a selected network set has its address.
	byLabel, inSets := policy.Pods(nil), s.world.Universe
	if must != nil {
		if byLabel, inSets, err = s.matching(*must); err != nil {
			return policy.Peers{}, err
		}
	}
	var excluded policy.Pods
	if mustNot != nil {
		var addresses policy.Addresses
		if excluded, addresses, err = s.matching(*mustNot); err != nil {
			return policy.Peers{}, err
		}
		nets = nets.Minus(addresses)
	}
	peers := policy.Peers{}
	if addresses := nets.And(inSets); addresses.Equal(s.world.Universe) {
		peers = s.world.Anyone()
	} else if !addresses.Empty() {
		peers, err = s.at(addresses)
	}
	if err == nil && len(byLabel) > 0 && !nets.Equal(s.world.Universe) {
		var reachable policy.Pods
		if reachable, err = s.world.PodsAt(nets); len(reachable) == 0 {
			byLabel = nil
		}
		if !s.own {
			s.rule.Ranges = append(s.rule.Ranges, nets)
		}
	}
	if err != nil {
		return peers, err
	}
	peers.Pods, err = peers.Pods.Or(byLabel).Minus(excluded)
	return peers, err
}

// service returns the pods behind a Service, and its target ports.
func (s side) service(match calicov3.ServiceMatch) (policy.Peers, []corev1.ServicePort, error) {
	namespace := cmp.Or(match.Namespace, s.rule.Policy.Namespace)
	name, service := namespace+"/"+match.Name, inventory.Find(s.Services, namespace, match.Name)
	s.rule.Note(policy.Snapshot, "it names Service %s, and is translated to its current selector and ports", name)
	switch {
	case match.Name == "" || namespace == "":
		return policy.Peers{}, nil, errors.New("services needs a name and a namespace")
	case service == nil && s.Files != nil:
		return policy.Peers{}, nil, policy.Refusal{Reason: "it names Service " + name + ", which is not in the input",
			Remedy: "add the Service to the input"}
	case service == nil:
		return policy.Peers{}, nil, nil
	case name == "default/kubernetes" && len(s.APIServers()) == 0:
		return policy.Peers{Nodes: policy.APIServers}, service.Spec.Ports, nil
	case name == "default/kubernetes":
		var servers []netip.Prefix
		for _, address := range s.APIServers() {
			servers = append(servers, netip.PrefixFrom(address, address.BitLen()))
		}
		peers, err := s.at(policy.AddressesIn(servers...))
		return peers, service.Spec.Ports, err
	}
	chosen := labels.SelectorFromSet(service.Spec.Selector)
	if len(service.Spec.Selector) == 0 || slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool {
		return pod.Namespace == namespace && pod.Spec.HostNetwork && chosen.Matches(labels.Set(pod.Labels))
	}) {
		return policy.Peers{}, nil, policy.Refusal{Reason: "Service " + name + " has endpoints that are not on the pod network", Remedy: "name their addresses in nets"}
	}
	return policy.Peers{Pods: policy.Behind(service)}, service.Spec.Ports, nil
}
