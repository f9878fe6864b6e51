package source

import (
	"context"
	"fmt"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/removal"
)

// periodValue is an annotation on the agents' pod template. Changing it marks the running agents as outdated.
const periodValue = "podAnnotations." + mark.Period

// applyOverlay puts values on top of the user's, checks with applied that they reached the ConfigMap, and restarts the
// agents.
func applyOverlay(ctx context.Context, side providers.Side, values helm.Values,
	applied func(map[string]string) bool, masquerading bool,
) error {
	if err := chart.Release(side).Amend(ctx, func(user helm.Values) helm.Values { return user.Overlay(values) }); err != nil {
		return err
	}
	if ok, err := agents.ConfigMatches(ctx, side.Cluster, applied); err != nil {
		return err
	} else if !ok {
		return fmt.Errorf("ConfigMap %s does not follow the release's values, or the agents' flags override it; "+
			"take what overrides them out of extraConfig, extraArgs and extraEnv", agents.ConfigMap)
	}
	return agents.Restart(ctx, side, masquerading)
}

// removeOverlay gives the release the user's own values again. It restores their update strategy last, once no agent is
// outdated.
func removeOverlay(ctx context.Context, side providers.Side) error {
	if err := chart.Release(side).Amend(ctx, func(values helm.Values) helm.Values {
		if !values.Overlaid() {
			return values
		}
		return values.Overlay(chart.ManualRestarts())
	}); err != nil {
		return err
	}
	if err := agents.Restart(ctx, side, true); err != nil {
		return err
	}
	if err := chart.Release(side).Amend(ctx, func(values helm.Values) helm.Values { return values.Overlay(nil) }); err != nil {
		return err
	}
	return removal.UnpinLinks(ctx, side.Hosts, side.Peer)
}
