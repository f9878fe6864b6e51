package migrate

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

// candidate is a node that has yet to move.
type candidate struct {
	name string
	down bool
	// held is true if our cordon is on it, and withdrawn if someone else's is.
	held, withdrawn bool
	// begun is true if a command has left it half done.
	begun        bool
	busy         bool
	controlPlane bool
}

func candidateOf(node *corev1.Node, residents []*corev1.Pod, leaving plan.Network) candidate {
	return candidate{
		name: node.Name, down: !pods.NodeReady(node), begun: unfinished(node), controlPlane: pods.ControlPlane(node),
		held: ourCordon(node), withdrawn: node.Spec.Unschedulable && !ourCordon(node),
		busy: slices.ContainsFunc(residents, func(pod *corev1.Pod) bool { return pods.OwnedBy(pod, "Job") && pods.On(leaving, pod) }),
	}
}

// inOrder puts half-done nodes first. Those with running Jobs come late, in the hope that the Jobs end,
// and the control plane last.
func inOrder(candidates []candidate) []candidate {
	last := func(a, b bool) int {
		if a == b {
			return 0
		} else if a {
			return 1
		}
		return -1
	}
	return slices.SortedFunc(slices.Values(candidates), func(a, b candidate) int {
		return cmp.Or(last(!a.held, !b.held), last(!a.begun, !b.begun), last(a.controlPlane, b.controlPlane), last(a.busy, b.busy), cmp.Compare(a.name, b.name))
	})
}

// choose returns the next node to start on, if the window has room. cordoned names every node that has
// our cordon, whether or not it is a candidate. A node that someone else has cordoned is out of service
// already, so such nodes have a window of their own.
func choose(candidates, active []candidate, cordoned []string, window int) (candidate, bool) {
	out, withdrawn := slices.Clone(cordoned), 0
	for _, node := range active {
		if node.withdrawn {
			withdrawn++
		} else if !slices.Contains(out, node.name) {
			out = append(out, node.name)
		}
	}
	for _, node := range inOrder(candidates) {
		if node.down || slices.ContainsFunc(active, func(a candidate) bool { return a.name == node.name }) {
			continue
		}
		if node.withdrawn && withdrawn < window || node.held && len(active)-withdrawn < window || !node.withdrawn && len(out) < window {
			return node, true
		}
	}
	return candidate{}, false
}

func plannedOrder(inv *inventory.Inventory, leaving plan.Network) []string {
	residents := inv.PodsByNode()
	var candidates []candidate
	for _, node := range inv.Nodes {
		candidates = append(candidates, candidateOf(node, residents[node.Name], leaving))
	}
	var names []string
	for _, node := range inOrder(candidates) {
		names = append(names, node.name)
	}
	return names
}
