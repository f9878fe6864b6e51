package cilium

import (
	"context"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/providers"
)

func (t target) install() providers.Step {
	return providers.Step{
		Name: "install-cilium", Stage: providers.Deploy,
		Summary:     "Install Cilium beside the old plugin, with policy on, and wait for an agent on every node",
		UndoSummary: "Uninstall Cilium, remove its state from every node, and delete its CRDs",
		Do: func(ctx context.Context) error {
			// Each agent lists much of the cluster as it starts, so hundreds at once would swamp the API server.
			if kube.BatchSize(len(t.Cluster.Nodes())) > 1 {
				if err := t.startAgents(ctx, arriving, mark.Admitted); err != nil {
					return err
				}
			}
			return t.startAgents(ctx, beside, "")
		},
		Undo: t.uninstall,
	}
}

func (t target) startAgents(ctx context.Context, when period, label string) error {
	if err := t.deploy(ctx, when); err != nil {
		return err
	}
	if err := t.Cluster.AwaitDeployment(ctx, kube.System, operator); err != nil {
		return err
	}
	return t.Cluster.Admit(ctx, kube.System, agentSet, label)
}

// uninstall may delete all of Cilium, since a run starts only in a cluster that has none.
func (t target) uninstall(ctx context.Context) error {
	if err := t.stop(ctx); err != nil {
		return err
	}
	return t.erase(ctx)
}
