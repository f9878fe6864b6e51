package check

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

// BridgeOutlivesCommand is the check on states that need the bridge after the command has ended.
const BridgeOutlivesCommand = "bridge-outlives-command"

// BrokenPaths is the waiver for continuing although a node failed verification.
const BrokenPaths = "broken-paths"

// spareSlots are the pods a node gains during a run: an agent, its proxy, a helper, two probes, a task.
const spareSlots = 6

var managedServiceLabels = []string{
	"cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool", "eks.amazonaws.com/nodegroup",
	"eks.amazonaws.com/compute-type", "ibm-cloud.kubernetes.io/worker-pool-id", "lke.linode.com/pool-id",
	"doks.digitalocean.com/node-pool", "k8s.scaleway.com/kapsule",
}

func clusterChecks() []Check {
	return []Check{{
		Name: "kubernetes-version", Severity: Block,
		Message: "the ValidatingAdmissionPolicy that guards edits of network policy during the migration needs Kubernetes 1.31 or later",
		Remedy:  "upgrade the control plane first",
		Find: func(in Input) []Violation {
			running, err := version.ParseGeneric(in.ServerVersion)
			return When(err == nil && running.LessThan(version.MajorMinor(1, 31)), in.ServerVersion)
		},
	}, {
		Name: "managed-service", Severity: Block, Needs: Needs{inventory.Nodes},
		Message: "a cloud provider manages these nodes, and with them the pod network",
		Remedy:  "use the provider's own way of changing the CNI plugin",
		Find: func(in Input) []Violation {
			return append(in.Nodes(func(node *corev1.Node) bool {
				return slices.ContainsFunc(managedServiceLabels, func(key string) bool { return node.Labels[key] != "" })
			}), When(slices.ContainsFunc(in.CRDs, func(r schema.GroupResource) bool { return r.Group == "networking.gke.io" }), "GKE")...)
		},
	}, {
		Name: "windows-nodes", Severity: Block, Needs: Needs{inventory.Nodes},
		Message: "only Linux nodes can be migrated; others would be left with no network",
		Remedy:  "remove these nodes from the cluster first",
		Find: func(in Input) []Violation {
			return in.Nodes(func(node *corev1.Node) bool {
				system := cmp.Or(node.Labels[corev1.LabelOSStable], node.Status.NodeInfo.OperatingSystem)
				return system != "" && system != "linux"
			})
		},
	}, {
		Name: "virtual-nodes", Severity: Block, Needs: Needs{inventory.Nodes},
		Message: "these nodes are virtual nodes, so no agent or helper could run there and no rollout could finish",
		Remedy:  "stop what registers them and delete the Nodes until cleanup is done",
		Find:    func(in Input) []Violation { return in.Nodes(pods.VirtualNode) },
	}, {
		Name: "unhealthy-nodes", Severity: Block, Needs: Needs{inventory.Nodes},
		Message: "these nodes are not Ready or report no IPv4 address, so no rollout could finish",
		Remedy:  "repair or delete them",
		Find: func(in Input) []Violation {
			return in.Nodes(func(node *corev1.Node) bool {
				_, addressed := pods.NodeAddress(node)
				if in.Files != nil { // a Node that was written by hand has no status
					return len(node.Status.Conditions) > 0 && !pods.NodeReady(node) || len(node.Status.Addresses) > 0 && !addressed
				}
				return !pods.NodeReady(node) || !addressed
			})
		},
	}, {
		Name: "full-nodes", Severity: Block, Waivable: true, Needs: Needs{inventory.Nodes, inventory.Pods},
		Message: "these nodes are too close to their pod limit to run an agent, a helper and probes",
		Remedy:  "move six pods off each or raise the kubelet's maxPods",
		Find:    fullNodes,
	}, {
		Name: "ip-families", Severity: Block, Needs: Needs{inventory.Services, inventory.Pods},
		Message: "the old pods and the new would not have the same IP families",
		Remedy:  "pods must have IPv4, alone or with IPv6; give --pod-cidr only for a family that has a pool",
		Find:    unmatchedFamilies,
	}, {
		Name: "multus", Severity: Block, Needs: Needs{inventory.DaemonSets},
		Message: "Multus would keep delegating to the old plugin",
		Remedy:  "remove Multus first; it is not supported",
		Find: func(in Input) []Violation {
			return append(in.DaemonSetsOf("multus"), in.Workloads(func(t inventory.Template) bool {
				return t.Meta.Annotations["k8s.v1.cni.cncf.io/networks"] != ""
			})...)
		},
	}, {
		Name: "files-left-out", Severity: Warn, Waivable: true,
		Message: "some of what -f names was not used",
		Remedy:  "check that none of it matters",
		Find: func(in Input) []Violation {
			if in.Files == nil {
				return nil
			}
			return All(in.Files.Notes)
		},
	}, {
		Name: "name-taken", Severity: Block, Needs: Needs{inventory.Namespaces},
		Message: "the probes need this namespace, and it already exists for something else",
		Remedy:  "move its contents elsewhere and delete it",
		Find: func(in Input) []Violation {
			return Where(in.Namespaces, (*corev1.Namespace).GetName, func(namespace *corev1.Namespace) bool {
				return namespace.Name == mark.Name && namespace.Labels[mark.Component] == ""
			})
		},
	}, {
		Name: BridgeOutlivesCommand, Severity: Block, Waivable: true,
		Message: "while no migrate command runs, new pods would be unknown to the other plugin's policy",
		Remedy:  "run the bridge in the cluster with --image REF",
		Find: func(in Input) []Violation {
			violations := When(in.Plan.Switch == plan.SwitchPerNode && in.Plan.BridgeImage == "", "--switch per-node")
			violations = append(violations, When(in.Plan.OnFailure == plan.RollbackNode && in.Plan.BridgeImage == "" && !in.Plan.BGP, "--on-failure rollback-node")...)
			if in.Plan.BGP {
				return Because("a BGP handover switches the nodes one by one", violations)
			}
			return append(violations, When(in.Plan.To.Bridged && in.Pauses && in.Plan.BridgeImage == "", "--stop-after, --nodes or --gate")...)
		},
	}, {
		Name: BrokenPaths, Severity: Block, Waivable: true,
		Message: "during a migration: a connectivity or policy test between probe pods fails on a node",
		Remedy:  "fix the path that is named",
	}, {
		Name: "bridge-in-command", Severity: Info,
		Message: "the bridge runs inside this command: the cluster depends on the command staying alive " +
			"during the trial, during a rollback, and while any node is rolled back",
		Remedy: "run it where it will not be cut off, or run the bridge in the cluster with --image REF",
		Find: func(in Input) []Violation {
			violations := When(in.Plan.BridgeImage == "", "no --image")
			if in.Plan.To.Bridged {
				return Because("on this path, also during the whole walk", violations)
			}
			return violations
		},
	}}
}

func fullNodes(in Input) []Violation {
	running := map[string]int64{}
	for _, pod := range in.Pods {
		if !pods.Finished(pod) {
			running[pod.Spec.NodeName]++
		}
	}
	return in.Nodes(func(node *corev1.Node) bool {
		limit := node.Status.Allocatable.Pods().Value()
		return limit > 0 && running[node.Name]+spareSlots > limit
	})
}

func unmatchedFamilies(in Input) []Violation {
	from, to := in.Plan.From, in.Plan.To
	if from.Has(plan.IPv6) {
		return Because("there is no IPv4 pool", When(!from.Has(plan.IPv4), strings.Join(from.Ranges(), ", ")))
	}
	// Files that hold no pool may be those of a dual-stack cluster.
	if in.Notes.Assumed {
		return nil
	}
	found := All(to.In(plan.IPv6).Ranges())
	for _, service := range in.Services {
		// A headless Service with no selector lists both families in any cluster.
		if service.Spec.ClusterIP != corev1.ClusterIPNone && slices.Contains(service.Spec.IPFamilies, corev1.IPv6Protocol) {
			found = append(found, Violation{Object: pods.Name(service)})
		}
	}
	for _, pod := range in.Pods {
		for _, address := range pods.Addresses(pod) {
			found = append(found, When(address.Is6(), pods.Workload(pod))...)
		}
	}
	return found
}
