package target

import (
	"context"
	_ "embed"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/removal"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

//go:embed hand_over.sh
var handOverScript string

// HandOverNodes returns the step that writes Cilium's CNI config on any node that lacks it. On a node that has just joined,
// the agent has the run's settings, and the node helper may never start.
func (c Cilium) HandOverNodes() workflow.Step {
	return workflow.NewStep("hand-over-cilium",
		"Make sure that every node has Cilium's CNI config",
		func(ctx context.Context) error { return writeCNIConfig(ctx, c.side.Hosts, c.side.Own) },
	)
}

func writeCNIConfig(ctx context.Context, hosts host.Hosts, network *plan.Network) error {
	d, err := stored.Read(network)
	if err != nil {
		return err
	}
	return hosts.Everywhere(ctx, host.Task{
		Name:   "hand-over",
		Script: handOverScript,
		Args:   []string{hosts.Plan.ConfDir, network.ConfigFile, chart.CNIConfig(hosts.Plan, d), removal.SavedSysctls, savedOwners},
	})
}
