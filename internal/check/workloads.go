package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"example.com/cni-migrate/internal/drain"
	"example.com/cni-migrate/internal/pods"
)

// moving returns the pods that a run would move.
func (in Input) moving() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(in.Pods), func(pod *corev1.Pod) bool {
		return !pods.On(in.Plan.From, pod) || pods.Ours(pod) || in.Runner != nil && pod.UID == in.Runner.UID
	})
}

// budgetsOf returns a lookup of the budgets that cover a pod.
func (in Input) budgetsOf() func(*corev1.Pod) []*policyv1.PodDisruptionBudget {
	byNamespace := map[string][]*policyv1.PodDisruptionBudget{}
	for _, budget := range in.Budgets {
		byNamespace[budget.Namespace] = append(byNamespace[budget.Namespace], budget)
	}
	return func(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
		return drain.Covering(byNamespace[pod.Namespace], pod)
	}
}

func workloadChecks() []Check {
	var checks []Check
	for _, loss := range drain.Losses() {
		severity := Block
		if loss.Passes {
			severity = Warn
		}
		checks = append(checks, Check{
			Name: loss.Check, Severity: severity, Waivable: true, Message: loss.Message, Remedy: loss.Remedy,
			Find: func(in Input) []string { return Where(in.moving(), pods.Workload, loss.Threatens) },
		})
	}
	return append(checks, Check{
		Name: "budget-never-allows", Severity: Block, Waivable: true,
		Message: "these budgets allow no disruption even with every pod healthy, and a budget is never bypassed",
		Remedy:  "scale the workload up or loosen the budget",
		Find: func(in Input) []string {
			var found []string
			budgetsOf := in.budgetsOf()
			for _, pod := range in.moving() {
				for _, budget := range budgetsOf(pod) {
					status := budget.Status
					never := status.ObservedGeneration > 0 && status.DisruptionsAllowed == 0 && status.DesiredHealthy >= status.ExpectedPods
					found = append(found, When(never && !pods.Static(pod), pods.Name(budget))...)
				}
			}
			return found
		},
	}, Check{
		Name: "budgets-overlap", Severity: Block, Waivable: true,
		Message: "more than one budget covers these pods, and Kubernetes refuses to evict such a pod",
		Remedy:  "narrow the budgets' selectors",
		Find: func(in Input) []string {
			budgetsOf := in.budgetsOf()
			return Where(in.moving(), pods.Workload, func(pod *corev1.Pod) bool { return len(budgetsOf(pod)) > 1 })
		},
	}, Check{
		Name: "downtime", Severity: Warn, Waivable: true,
		Message: "these workloads have one replica, which is down while it restarts",
		Remedy:  "add a replica to those that must stay up",
		Find: func(in Input) []string {
			replicas := map[string]int{}
			for _, pod := range in.moving() {
				replicas[pods.Workload(pod)]++
			}
			return Where(in.moving(), pods.Workload, func(pod *corev1.Pod) bool {
				return replicas[pods.Workload(pod)] == 1 && !pods.OwnedBy(pod, "Job")
			})
		},
	}, Check{
		Name: drain.StrandedPods, Severity: Block, Waivable: true,
		Message: "these pods sit on a node that someone else cordoned and fit on no other, so they would stay Pending",
		Remedy:  "uncordon their node",
		Find: func(in Input) []string {
			residents := in.PodsByNode()
			cordoned := in.Nodes(func(node *corev1.Node) bool { return node.Spec.Unschedulable })
			return Where(in.moving(), pods.Workload, func(pod *corev1.Pod) bool {
				return slices.Contains(cordoned, pod.Spec.NodeName) && !drain.IgnoresCordon(pod) &&
					!drain.FitsElsewhere(pod, nil, in.Inventory.Nodes, func(node string) []*corev1.Pod { return residents[node] })
			})
		},
	}, Check{
		Name: drain.UnreadyReplacements, Severity: Block, Waivable: true,
		Message: "during a run: a Ready pod was moved and its replacement does not become Ready",
		Remedy:  "mend the workload",
	})
}
