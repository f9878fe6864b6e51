package checks

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/detect"
)

const (
	oldestMinor = 26
	newestMinor = 32
)

func installChecks() []check.Check {
	agent := check.Needs{inventory.DaemonSets}
	return []check.Check{{
		Name: "calico-absent", Severity: check.Block,
		Message: "found no Calico in these files",
		Remedy:  "add its DaemonSet, its Installation or its IPPools to -f",
		Find:    of(func(i detect.Installation) []check.Violation { return check.When(i.Absent, "-f") }),
	}, {
		Name: "calico-version", Severity: check.Block, Waivable: true, Needs: agent,
		Message: "this is not a Calico from 3.26 to 3.32, or nothing says which it is",
		Remedy:  "upgrade Calico first",
		Find: of(func(i detect.Installation) []check.Violation {
			version, minor := i.Version()
			known := version != detect.UnknownVersion
			return append(check.When((known || i.Files == nil) && (minor < oldestMinor || minor > newestMinor), version),
				check.When(i.Declared != nil && cmp.Or(i.Declared.Spec.Variant, "Calico") != "Calico", "Calico Enterprise")...)
		}),
	}, {
		Name: "calico-datastore", Severity: check.Block, Needs: agent,
		Message: "Calico's pools and policies cannot be seen in the Kubernetes API",
		Remedy:  "move Calico to the Kubernetes datastore first, with \"calicoctl datastore migrate\"",
		Find: of(func(i detect.Installation) []check.Violation {
			if i.UsesEtcd() {
				return check.Because("it uses the etcd datastore", check.When(true, pods.Name(i.DaemonSet)))
			}
			return check.Because("there is no IPPool", check.When(len(i.Pools) == 0 && !i.Absent && !i.IsCanal(), pods.Name(i.DaemonSet)))
		}),
	}, {
		Name: "calico-not-the-network", Severity: check.Block, Needs: agent,
		Message: "Calico only enforces policy here, and something else hands out addresses or routes them",
		Remedy:  "only a cluster with Calico's own IPAM and routing is supported",
		Find:    of(otherNetwork),
	}, {
		Name: "calico-extras", Severity: check.Block, Waivable: true, BeforeCleanup: true,
		Message: "cleanup does not know these parts of Calico, and would leave them running",
		Remedy:  "remove them first",
		Find: of(func(i detect.Installation) []check.Violation {
			return check.Where(i.Controllers(), func(c inventory.Controller) string { return pods.Name(c) },
				func(c inventory.Controller) bool {
					known := c.ObjectMeta == &i.DaemonSet.ObjectMeta ||
						c.Namespace == i.DaemonSet.Namespace && slices.Contains(calico.Deployments, c.Name) ||
						c.Namespace == calico.APIServerName || c.Namespace == calico.OperatorNamespace && i.RunsOperator() || servesGateway(i, c)
					return !known && c.Kind != "Job" && slices.ContainsFunc(c.Template.Spec.Containers, func(c corev1.Container) bool {
						return strings.Contains(c.Image, "calico/") || strings.Contains(c.Image, "calicovpp/") || c.Name == calico.NodeContainer
					})
				})
		}),
	}, {
		Name: "calico-unhealthy", Severity: check.Block, Needs: check.Needs{inventory.Nodes, inventory.Pods},
		Message: "calico-node is not Ready on these nodes, and its faults would be blamed on the move",
		Remedy:  "fix it first",
		Find: of(func(i detect.Installation) []check.Violation {
			return check.Input{Inventory: i.Inventory}.AgentsUnready(i.DaemonSet)
		}),
	}}
}

func otherNetwork(i detect.Installation) []check.Violation {
	because := func(tripped bool, what string) []check.Violation {
		return check.Because(what, check.When(tripped, pods.Name(i.DaemonSet)))
	}
	if i.IsCanal() {
		return []check.Violation{{Object: pods.Name(i.DaemonSet), Detail: "this is Canal, where Flannel carries the traffic",
			Remedy: "pass --from canal"}}
	}
	var ipam host.Plugin
	if list := i.CNIPlugins(); len(list) > 0 {
		_ = json.Unmarshal(list[0]["ipam"], &ipam)
	}
	violations := slices.Concat(
		because(strings.EqualFold(i.Env(calico.NodeContainer, "CALICO_NETWORKING_BACKEND"), "none"), "its networking backend is none"),
		because(i.DaemonSet.Labels["addonmanager.kubernetes.io/mode"] == "Reconcile", "a managed service's addon manager runs it"),
		because(ipam != nil && ipam.Type() != "calico-ipam", "its IPAM is "+ipam.Type()))
	if i.Declared != nil {
		cni := i.Declared.Spec.CNI
		violations = slices.Concat(violations,
			because(cmp.Or(cni.Type, "Calico") != "Calico", "the Installation's cni.type is "+cni.Type),
			because(cmp.Or(cni.Type, "Calico") == "Calico" &&
				cmp.Or(cni.IPAM.Type, "Calico") != "Calico", "the Installation's IPAM is "+cni.IPAM.Type),
			because(i.Declared.Spec.Network.Dataplane == "VPP", "its data plane is VPP"),
			because(i.Declared.Spec.Network.Interfaces == "Multus", "it runs under Multus"))
	}
	return violations
}
