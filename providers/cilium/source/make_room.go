package source

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
)

// MakeRoom returns the step that lets another plugin be installed alongside Cilium.
func (c Cilium) MakeRoom() workflow.Step {
	return workflow.NewStep("make-room-in-cilium",
		"Have Cilium leave other CNI configs, packet marks and the order of iptables alone, unless it does already, "+
			"and restart its agents",
		func(ctx context.Context) error { return makeRoom(ctx, c.side) },
	).UndoneBy("Give Cilium's release its own values again, and restart the agents that lack them",
		func(ctx context.Context) error { return removeOverlay(ctx, c.side) },
	).CheckedBy(func(ctx context.Context) (bool, error) {
		return agents.ConfigMatches(ctx, c.side.Cluster, allowsOtherCNI)
	})
}

func makeRoom(ctx context.Context, side providers.Side) error {
	values, needed, err := coexistenceValues(ctx, side)
	if err != nil || !needed {
		return err
	}
	return applyOverlay(ctx, side, values, allowsOtherCNI, true)
}

// allowsOtherCNI reports whether another plugin can be installed beside agents with these settings.
func allowsOtherCNI(config map[string]string) bool {
	return config["mtu"] != "" && config["mtu"] != "0" && coexistenceConfig().AsSelector().Matches(labels.Set(config))
}

// coexistenceConfig returns the settings that leave another plugin's CNI config, routes, marks and rules alone.
func coexistenceConfig() labels.Set {
	return labels.Set{"cni-exclusive": "false", "enable-host-legacy-routing": "true", "enable-identity-mark": "false",
		"prepend-iptables-chains": "false"}
}

// coexistenceValues returns the overlay that lets another plugin run alongside Cilium. If the user's own values already
// allow that, needed is false, and the overlay only makes restarts manual.
func coexistenceValues(ctx context.Context, side providers.Side) (values helm.Values, needed bool, err error) {
	current, err := chart.Release(side).Live(ctx)
	if err != nil {
		return nil, false, err
	}
	// An upgrade may have changed the user's values since the run began, so the plan cannot answer this.
	allowed, err := agents.ConfigMatches(ctx, side.Cluster, allowsOtherCNI)
	if err != nil || allowed && !current.Values.Overlays(chart.ExclusiveValue) {
		return chart.ManualRestarts(), false, err
	}
	values = chart.ManualRestarts()
	maps.Copy(values, chart.SharedHost(current.Version))
	maps.Copy(values, helm.Values{periodValue: "room", chart.ExclusiveValue: false, "MTU": side.Own.PathMTU})
	return values, true, nil
}
