// Package steps holds the steps that belong to no plugin and to no feature. Package paths puts them in order.
package steps

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube/nodeapi"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/migrate/walk"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/state"
)

// Helpers are the DaemonSets that set, on each node, which plugin new pods get.
type Helpers struct {
	Hosts  host.Hosts
	Record *state.Record
	Store  workflow.Store
}

const removeHelpersSummary = "Remove the node helpers and their iptables rules"

// Start installs the helpers.
func (h Helpers) Start() workflow.Step {
	const summary = "Start a helper on every node, which sets its CNI config and keeps traffic between the networks under policy"
	start := func(ctx context.Context) error { return h.SetDefault(ctx, h.Record.Default) }
	apply := func(ctx context.Context) error { return h.Hosts.ApplyHelpers(ctx, h.Record.Default) }
	return workflow.NewStep("start-helpers", summary, start).
		WithHeadStart(apply).
		CheckedBy(h.Hosts.HelpersPresent).
		UndoneBy(removeHelpersSummary, h.Hosts.RemoveHelpers)
}

// Remove leaves each node's CNI config as it stands.
func (h Helpers) Remove() workflow.Step {
	return workflow.NewStep("remove-helpers", removeHelpersSummary, h.Hosts.RemoveHelpers)
}

// Switch gives new pods the new plugin, on every node that has no label.
func (h Helpers) Switch() workflow.Step {
	return workflow.NewStep("switch", "Give new pods the new plugin, on every node", func(ctx context.Context) error {
		return h.SetDefault(ctx, h.Record.Plan.To.Plugin)
	})
}

// SwitchBack gives new pods the old plugin again.
func (h Helpers) SwitchBack() workflow.Step {
	return workflow.NewStep("switch-back", "Give new pods the old plugin again, on every node", func(ctx context.Context) error {
		// Labels go first: a node without one follows the default, so each node switches exactly once.
		labelled := func(node *corev1.Node) bool { return node.Labels[mark.Plugin] == h.Record.Plan.To.Plugin }
		if err := nodeapi.ApplyWhere(ctx, h.Hosts.Cluster, labelled, nodeapi.RemoveLabel(mark.Plugin)); err != nil {
			return err
		}
		return h.SetDefault(ctx, h.Record.Plan.From.Plugin)
	})
}

// SetDefault decides the plugin of every node that has no label. A node that is down follows when it returns.
func (h Helpers) SetDefault(ctx context.Context, plugin string) error {
	if h.Record.Default != plugin {
		h.Record.Default = plugin
		if err := h.Store.Save(ctx, h.Record, "default "+plugin); err != nil {
			return err
		}
	}
	if err := h.Hosts.ApplyHelpers(ctx, plugin); err != nil {
		return err
	}
	return h.Hosts.AwaitHelpers(ctx, plugin)
}

// awaitNode waits until the node gives new pods the plugin that its label asks for.
func (h Helpers) awaitNode(ctx context.Context, node *walk.Node) error {
	return h.Hosts.AwaitHelper(ctx, h.Record.Default, node.Name, node.UID)
}
