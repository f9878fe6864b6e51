package steps

import (
	"context"
	"errors"
	"slices"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube/nodeapi"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/podmove"
	"example.com/cni-migrate/migrate/walk"
	"example.com/cni-migrate/migrate/workflow"
)

const recreateSummary = "Recreate DaemonSet pods, static pods and those that tolerate the cordon"

// NodeMove makes the steps that take one node from one network to the other.
type NodeMove struct {
	node     *walk.Node
	arriving plan.Network
	helpers  Helpers
	drainer  *podmove.Drainer
	test     *nodeTest
}

// NewNodeMove returns the move of a node to the new network, or with back to the old one.
func NewNodeMove(node *walk.Node, back bool, helpers Helpers, moving Pods, probes *Probes) NodeMove {
	_, arriving := networks(&helpers.Record.Plan, back)
	return NodeMove{node, arriving, helpers, moving.drainer(node.Name, back), &nodeTest{probes: probes, node: node.Name, back: back}}
}

// NewPlainMove returns a move for a migration that has no node helpers. It can make all steps but Relabel, Recreate and Verify.
func NewPlainMove(node *walk.Node, back bool, moving Pods) NodeMove {
	return NodeMove{node: node, drainer: moving.drainer(node.Name, back)}
}

// Checkpoint records the node.
func (m NodeMove) Checkpoint() workflow.Step {
	return workflow.NewStep("checkpoint", "Record the node", m.Become(walk.Checking))
}

// RecreateUntested restarts the pods that a cordon leaves on the node.
func (m NodeMove) RecreateUntested() workflow.Step {
	return workflow.NewStep("recreate", recreateSummary, m.drainer.Residents).Needing(m.Become(walk.Switching), m.Become(walk.Recreating))
}

// VerifyBy runs a test of the node.
func (m NodeMove) VerifyBy(summary string, echoes *Echoes) workflow.Step {
	return workflow.NewStep("verify", summary, func(ctx context.Context) error { return walk.NetworkFailure(echoes.JudgeNode(ctx, m.node.Name)) }).
		Needing(m.Become(walk.Verifying))
}

// Release ends the move of a node whose pods have stayed.
func (m NodeMove) Release() workflow.Step {
	return workflow.NewStep("uncordon", "Uncordon the node, unless someone else has cordoned it", m.Become(walk.Settling, walk.Uncordon))
}

// Cordon keeps new pods off the node.
func (m NodeMove) Cordon() workflow.Step {
	return workflow.NewStep("cordon", "Cordon the node, unless someone else has", m.Become(walk.Draining, walk.Cordon))
}

// Drain evicts the pods that can start on another node.
func (m NodeMove) Drain() workflow.Step {
	const summary = "Evict the pods that have an old address and can start elsewhere, within their PodDisruptionBudgets"
	return workflow.NewStep("drain", summary, m.drainer.Away)
}

// StartProbeEarly saves time: if the node gives new pods their network already, its probe starts while it is checked and drained.
func (m NodeMove) StartProbeEarly(ctx context.Context) error {
	node := m.helpers.Hosts.Cluster.Cache.Node(m.node.Name)
	if node != nil && host.Wanted(node, m.helpers.Record.Default) == m.arriving.Plugin {
		m.test.startProbe(ctx)
	}
	return nil
}

// Relabel switches the node's CNI config. The edits go into the same patch as the label.
func (m NodeMove) Relabel(edits ...nodeapi.Edit) workflow.Step {
	edits = append(slices.Clone(edits), nodeapi.SetLabel(mark.Plugin, m.arriving.Plugin))
	await := func(ctx context.Context) error { return m.helpers.awaitNode(ctx, m.node) }
	return workflow.NewStep("relabel", "Label the node, and wait until its helper has switched the CNI config", await).
		Needing(m.Become(walk.Switching, edits...))
}

// Clear evicts the pods that a cordon leaves on the node. A taint must hold their replacements back.
func (m NodeMove) Clear() workflow.Step {
	const summary = "Evict the pods that stay despite the cordon, while they still have their routes; a taint holds their replacements back"
	return workflow.NewStep("clear", summary, m.drainer.Residents)
}

// Recreate restarts the pods that a cordon leaves on the node. The node's test runs meanwhile, since its network is final.
func (m NodeMove) Recreate() workflow.Step {
	return workflow.NewStep("recreate", recreateSummary, func(ctx context.Context) error {
		m.test.begin(ctx)
		err := m.drainer.Residents(ctx)
		if err != nil {
			_ = m.test.result() // only awaited, so that it does not outlive the move
		}
		return err
	}).Needing(m.Become(walk.Recreating, walk.Untaint))
}

// Verify waits for the result of the test that Recreate has begun.
func (m NodeMove) Verify() workflow.Step {
	const summary = "Test connectivity and policy with real traffic, from and to a probe pod on the node"
	return workflow.NewStep("verify", summary, func(context.Context) error { return walk.NetworkFailure(m.test.result()) }).
		Needing(m.Become(walk.Verifying))
}

// InPlace moves the pods that keep running.
func (m NodeMove) InPlace() workflow.Step {
	const summary = "Hand the pods that keep running to the node's plugin, and watch that they stay Ready"
	return workflow.NewStep("move-in-place", summary, func(ctx context.Context) error {
		err := m.drainer.InPlace(ctx)
		if errors.Is(err, podmove.ErrUnready) {
			return walk.NetworkFailure(err)
		}
		return err
	})
}

// Uncordon lets pods onto the node again, and moves those that fit nowhere else.
func (m NodeMove) Uncordon() workflow.Step {
	const summary = "Uncordon, recreate the pods that fit only here, and wait until all replacements are Ready"
	return workflow.NewStep("uncordon", summary, m.drainer.AwaitReplacements).
		Needing(m.Become(walk.Settling, walk.Uncordon), m.drainer.Rest)
}

// Become returns the action that puts the node in a state.
func (m NodeMove) Become(to walk.State, edits ...nodeapi.Edit) workflow.Action {
	return func(ctx context.Context) error { return m.node.Become(ctx, to, edits...) }
}
