package calico

import (
	"net/netip"
	"slices"
	"strings"

	calicov3 "github.com/projectcalico/api/pkg/apis/projectcalico/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/pods"
)

// adminPolicyGroup holds Kubernetes' cluster-wide policies, which Calico enforces.
const adminPolicyGroup = "policy.networking.k8s.io"

func nameOf[T metav1.Object](object T) string { return pods.Name(object) }

func featureChecks() []check.Check {
	return []check.Check{
		felixCheck("calico-ebpf", "Calico's eBPF data plane is on", "BPFEnabled", "true",
			func(s calicov3.FelixConfigurationSpec) bool { return isTrue(s.BPFEnabled) }),
		felixCheck("calico-nftables", "Calico's nftables data plane is on", "NFTablesMode", "Enabled",
			func(s calicov3.FelixConfigurationSpec) bool {
				return s.NFTablesMode != nil && *s.NFTablesMode == "Enabled"
			}),
		felixCheck("calico-wireguard", "Calico's WireGuard is on, and would drop the new range", "WireguardEnabled", "true",
			func(s calicov3.FelixConfigurationSpec) bool {
				return isTrue(s.WireguardEnabled) || isTrue(s.WireguardEnabledV6)
			}),
		felixCheck("calico-append-mode", "Calico appends its rules, so its verdict would come after the new plugin's ACCEPT", "ChainInsertMode", "Append",
			func(s calicov3.FelixConfigurationSpec) bool { return strings.EqualFold(s.ChainInsertMode, "Append") }),
		{
			Name: "calico-policies", Severity: check.Block, BeforeCleanup: true,
			Message: "only Calico enforces these policies, so they would stop applying",
			Remedy:  "rewrite them as Kubernetes NetworkPolicy and delete them",
			Find: of(func(i installation) []string {
				return i.objectsOf(func(r schema.GroupResource) bool {
					return r == stored("networkpolicies") || r == stored("globalnetworkpolicies") || r.Group == adminPolicyGroup
				})
			}),
		}, {
			Name: "calico-policy-parts", Severity: check.Block, BeforeCleanup: true, Waivable: true,
			Message: "cleanup deletes these staged policies and network sets, and nothing takes their place",
			Remedy:  "delete them",
			Find: of(func(i installation) []string {
				return i.objectsOf(func(r schema.GroupResource) bool {
					return r.Group == storageGroup && (strings.HasPrefix(r.Resource, "staged") || strings.HasSuffix(r.Resource, "networksets"))
				})
			}),
		}, {
			Name: "calico-host-endpoints", Severity: check.Block, BeforeCleanup: true,
			Message: "Calico is the nodes' firewall: it would drop the new tunnel, and then vanish",
			Remedy:  "put another firewall in its place and delete them",
			Find: of(func(i installation) []string {
				return i.objectsOf(func(r schema.GroupResource) bool { return r == stored("hostendpoints") })
			}),
		}, {
			Name: "calico-bgp", Severity: check.Block, BeforeCleanup: true,
			Message: "Calico speaks BGP beyond the cluster's nodes, and those routes would vanish with it",
			Remedy:  "handing over BGP is not supported",
			Find:    of(installation.outsideBGP),
		}, {
			Name: "calico-routed-pods", Severity: check.Block,
			Message: "these pools have natOutgoing off, so the outside network routes to their pods, and would not to the new range",
			Remedy:  "turn natOutgoing on if nothing outside needs pod addresses",
			Find: of(func(i installation) []string {
				return check.Where(i.pools, poolName, func(pool calicov3.IPPool) bool { return !pool.Spec.NATOutgoing })
			}),
		}, {
			Name: "calico-several-pools", Severity: check.Block, Waivable: true,
			Message: "these pools become one range, so rules that tell pods apart by pool will stop doing so",
			Remedy:  "find such rules and change them",
			Find: of(func(i installation) []string {
				enabled := check.Where(i.pools, poolName, func(pool calicov3.IPPool) bool { return !pool.Spec.Disabled })
				if len(enabled) < 2 {
					return nil
				}
				return enabled
			}),
		}, {
			Name: "calico-annotations", Severity: check.Block, Waivable: true,
			Message: "these ask Calico, by annotation, for a fixed address, a pool or traffic shaping, which they will not get",
			Remedy:  "remove the annotation",
			Find: func(in check.Input) []string {
				return append(in.Workloads(func(t inventory.Template) bool { return asksCalico(t.Meta.Annotations) }),
					check.Where(in.Namespaces, nameOf, func(n *corev1.Namespace) bool { return asksCalico(n.Annotations) })...)
			},
		}, {
			Name: "calico-no-overlay", Severity: check.Warn, Waivable: true,
			Message: "pod traffic is routed natively today, and ends up in a VXLAN tunnel",
			Remedy:  "allow the tunnel's UDP port between all nodes",
			Find: of(func(i installation) []string {
				_, overhead := i.encapsulation()
				return check.Where(i.pools, poolName, func(calicov3.IPPool) bool { return overhead == 0 })
			}),
		},
	}
}

func poolName(pool calicov3.IPPool) string { return pool.Name }

func isTrue(flag *bool) bool { return flag != nil && *flag }

// felixCheck refuses a setting, whether a FelixConfiguration or calico-node's environment makes it.
func felixCheck(name, message, setting, value string, isSet func(calicov3.FelixConfigurationSpec) bool) check.Check {
	return check.Check{
		Name: name, Severity: check.Block, Message: message, Remedy: "set Felix's " + setting + " back to its default first",
		Find: of(func(i installation) []string {
			actual := strings.ToLower(i.env(nodeContainer, "FELIX_"+setting))
			if slices.Contains([]string{"1", "y", "yes", "t"}, actual) {
				actual = "true"
			}
			return append(check.When(strings.EqualFold(actual, value), pods.Name(i.set)),
				check.Where(i.felix, func(c calicov3.FelixConfiguration) string { return "FelixConfiguration " + c.Name },
					func(c calicov3.FelixConfiguration) bool { return isSet(c.Spec) })...)
		}),
	}
}

func (i installation) objectsOf(chosen func(schema.GroupResource) bool) []string {
	var names []string
	for resource, objects := range i.Custom {
		for _, object := range objects {
			names = append(names, check.When(chosen(resource), object.GetKind()+" "+pods.Name(object))...)
		}
	}
	return names
}

func (i installation) outsideBGP() []string {
	var nodes []netip.Addr
	for _, node := range i.Nodes {
		nodes = append(nodes, pods.NodeAddresses(node)...)
		if address, known := calicoAddress(node); known {
			nodes = append(nodes, address.Addr())
		}
	}
	var found []string
	for _, peer := range i.peers {
		address, err := netip.ParseAddr(peer.Spec.PeerIP)
		if withPort, portErr := netip.ParseAddrPort(peer.Spec.PeerIP); portErr == nil {
			address, err = withPort.Addr(), nil
		}
		inside := peer.Spec.PeerIP == "" && peer.Spec.LocalWorkloadSelector == "" || err == nil && slices.Contains(nodes, address)
		found = append(found, check.When(!inside, "BGPPeer "+peer.Name)...)
	}
	for _, config := range i.bgp {
		announced := len(config.Spec.ServiceClusterIPs) + len(config.Spec.ServiceExternalIPs) + len(config.Spec.ServiceLoadBalancerIPs)
		found = append(found, check.When(announced > 0, "BGPConfiguration "+config.Name)...)
	}
	for _, pool := range i.pools {
		found = append(found, check.When(slices.Contains(pool.Spec.AllowedUses, calicov3.IPPoolAllowedUseLoadBalancer), "IPPool "+pool.Name)...)
	}
	return found
}

// asksCalico reports whether any annotation is a request to Calico, as opposed to Calico's own notes.
func asksCalico(annotations map[string]string) bool {
	for key := range annotations {
		domain, _, _ := strings.Cut(key, "/")
		if strings.HasSuffix(domain, "projectcalico.org") && !slices.Contains(podNotes, key) {
			return true
		}
	}
	return false
}
