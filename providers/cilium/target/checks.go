package target

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/ciliumapi"
	"example.com/cni-migrate/providers/cilium/internal/stored"
	"example.com/cni-migrate/providers/cilium/shadow"
)

// withDetails passes a check the details that propose has stored.
func withDetails(find func(check.Input, stored.Details) []check.Violation) func(check.Input) []check.Violation {
	return func(in check.Input) []check.Violation {
		d, err := stored.Read(&in.Plan.To)
		if err != nil {
			return nil
		}
		return find(in, d)
	}
}

func checks() []check.Check {
	return []check.Check{{
		Name: "cilium-present", Severity: check.Block, Needs: check.Needs{inventory.DaemonSets, inventory.HostFacts},
		Message: "Cilium is here already, or was; its old state would mislead the new one, and a rollback deletes all of Cilium",
		Remedy:  "uninstall it, and delete its CRDs and its state on the nodes",
		Find: func(in check.Input) []check.Violation {
			return slices.Concat(
				check.Where(in.DaemonSets, func(set *appsv1.DaemonSet) string { return pods.Name(set) },
					func(set *appsv1.DaemonSet) bool { return set.Name == agents.DaemonSet }),
				check.Where(in.CRDs, schema.GroupResource.String, func(r schema.GroupResource) bool {
					return r.Group == ciliumapi.Group && !ciliumapi.IsTetragon(r)
				}),
				check.When(len(in.Custom[ciliumapi.Nodes]) > 0, ciliumapi.Nodes.String()),
				check.When(in.ConfigMap(kube.System, agents.ConfigMap) != nil, "ConfigMap "+agents.ConfigMap),
				in.HostsWhere(func(facts host.Facts) bool {
					return slices.ContainsFunc(facts.Links, func(link string) bool { return strings.HasPrefix(link, "cilium_") })
				}))
		},
	}, {
		Name: "cilium-version", Severity: check.Block,
		Message: "the migration needs Cilium " + chart.OldestMinor + " or later, in a version that suits the cluster's pods and policies",
		Remedy:  "pass --chart-version " + chart.ProvenVersion,
		Find:    withDetails(unfitVersion),
	}, {
		Name: "cilium-values", Severity: check.Block,
		Message: "your values conflict with what Cilium needs alongside another plugin",
		Remedy:  "take them out, and change them with helm after cleanup; set the pod CIDR with --pod-cidr",
		Find:    withDetails(func(_ check.Input, d stored.Details) []check.Violation { return check.All(d.Conflicts) }),
	}, {
		Name: "cni-dir-owner", Severity: check.Info, Needs: check.Needs{inventory.HostFacts},
		Message: "Cilium can write only to CNI directories that root owns, so start gives those of these nodes to root",
		Remedy:  "have what sets up your nodes do the same, which in Kubespray's inventory is \"kube_owner: root\"",
		Find: withDetails(func(in check.Input, d stored.Details) []check.Violation {
			if d.Privileged {
				return nil
			}
			return foreignDirs(in)
		}),
	}, {
		Name: "kernel-unfit", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.Nodes},
		Message: "Cilium needs Linux 5.10 or a vendor's equivalent, and no pod moves before its agent is Ready on every node",
		Remedy:  "upgrade these nodes first",
		Find: func(in check.Input) []check.Violation {
			return in.Nodes(func(node *corev1.Node) bool {
				var major, minor int
				kernel := node.Status.NodeInfo.KernelVersion
				_, err := fmt.Sscanf(kernel, "%d.%d", &major, &minor)
				return err == nil && (major < 5 || major == 5 && minor < 10) && !strings.Contains(kernel, ".el8")
			})
		},
	}, {
		Name: "cilium-architecture", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.Nodes},
		Message: "Cilium publishes images for amd64 and arm64 only, so its agent would not start on these nodes",
		Remedy:  "remove these nodes from the cluster, or pass images of your own in the values and waive it",
		Find:    otherArchitectures,
	}, {
		Name: "sandboxed-pods", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.Pods},
		Message: "these pods run on a network stack of their own, as under Kata, gVisor or KubeVirt, " +
			"which may miss the MTU that Cilium sets on a pod's route and so lose large packets",
		Remedy: "lower the MTU inside them by the tunnel's 50 bytes (in the guest, " +
			"or under Kata in an init container with NET_ADMIN) or upgrade gVisor to one that copies it, " +
			"then waive it and try one node with --nodes",
		Find: sandboxedPods,
	}, {
		Name: "identity-labels", Severity: check.Warn, Waivable: true, Needs: check.Needs{inventory.Pods},
		Message: "these labels differ from pod to pod, and each set of labels costs one of Cilium's 65,000 identities",
		Remedy:  "unless a policy selects by it, leave each out with --set 'labels=k8s:!KEY'",
		Find:    withDetails(uniqueLabels),
	}, {
		Name: "sctp", Severity: check.Block, Waivable: true, Needs: check.Needs{inventory.Pods, inventory.Services},
		Message: "these use SCTP, which Cilium drops by default",
		Remedy:  "pass --set sctp.enabled=true",
		Find: withDetails(func(in check.Input, d stored.Details) []check.Violation {
			if d.SCTP {
				return nil
			}
			return append(in.Workloads(func(t inventory.Template) bool {
				return pods.AnyPort(t.Spec, func(port corev1.ContainerPort) bool { return port.Protocol == corev1.ProtocolSCTP })
			}), check.Where(in.Services, func(s *corev1.Service) string { return pods.Name(s) }, func(s *corev1.Service) bool {
				return slices.ContainsFunc(s.Spec.Ports, func(port corev1.ServicePort) bool {
					return port.Protocol == corev1.ProtocolSCTP
				})
			})...)
		}),
	}, {
		Name: "other-protocols", Severity: check.Warn, Waivable: true,
		Message: "these may build tunnels or speak routing protocols, and Cilium drops all but TCP, UDP and ICMP by default",
		Remedy:  "if one uses GRE, ESP, VRRP or the like, pass --set extraConfig.enable-extended-ip-protocols=true",
		Find: func(in check.Input) []check.Violation {
			return in.Workloads(func(t inventory.Template) bool {
				return slices.ContainsFunc(t.Spec.Containers, func(c corev1.Container) bool {
					return c.SecurityContext != nil && c.SecurityContext.Capabilities != nil &&
						slices.Contains(c.SecurityContext.Capabilities.Add, "NET_ADMIN")
				})
			})
		},
	}, agents.PodsStartingCheck()}
}

// uniqueLabels names the keys that count toward an identity, and have many values within one workload.
func uniqueLabels(in check.Input, d stored.Details) []check.Violation {
	const many = 50
	deriver, err := shadow.NewDeriver(d.Identity)
	if err != nil {
		return nil
	}
	type use struct{ workload, key string }
	values := map[use]sets.Set[string]{}
	for _, pod := range in.Pods {
		workload := pods.Workload(pod)
		if pods.OwnedBy(pod, "Job") || metav1.GetControllerOf(pod) == nil {
			workload = pod.Namespace
		}
		for key, value := range pod.Labels {
			if values[use{workload, key}] == nil {
				values[use{workload, key}] = sets.New[string]()
			}
			values[use{workload, key}].Insert(value)
		}
	}
	return check.Where(slices.Collect(maps.Keys(values)), func(u use) string { return u.key }, func(u use) bool {
		return values[u].Len() >= many && !deriver.Ignores(u.key)
	})
}
