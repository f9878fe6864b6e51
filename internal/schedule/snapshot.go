package schedule

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"example.com/cni-migrate/internal/inventory"
)

// snapshot is a Cluster made of lists.
type snapshot struct {
	nodes   []*corev1.Node
	pods    map[string][]*corev1.Pod
	budgets map[string][]*policyv1.PodDisruptionBudget
}

// Of returns an inventory as a Cluster.
func Of(inv *inventory.Inventory) Cluster {
	s := snapshot{inv.Nodes, inv.PodsByNode(), map[string][]*policyv1.PodDisruptionBudget{}}
	for _, budget := range inv.Budgets {
		s.budgets[budget.Namespace] = append(s.budgets[budget.Namespace], budget)
	}
	return s
}

func (s snapshot) Nodes() []*corev1.Node { return s.nodes }

func (s snapshot) PodsOn(node string) []*corev1.Pod { return s.pods[node] }

func (s snapshot) Budgets(namespace string) []*policyv1.PodDisruptionBudget {
	return s.budgets[namespace]
}
