package target

import (
	"context"
	_ "embed"
	"errors"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/rollout"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/ciliumapi"
	"example.com/cni-migrate/providers/cilium/internal/removal"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

//go:embed prepare_host.sh
var prepareHostScript string

// Install returns the step that installs Cilium. It serves no pod yet.
func (c Cilium) Install() workflow.Step {
	return workflow.NewStep("install-cilium",
		"Install Cilium beside the old plugin, with policy on, and wait for an agent on every node",
		func(ctx context.Context) error { return install(ctx, c.side) },
	).UndoneBy("Uninstall Cilium, remove its state from every node, and delete its CRDs",
		func(ctx context.Context) error { return uninstall(ctx, c.side) },
		func(ctx context.Context) ([]kube.Query, error) {
			return removal.AllObjects(ctx, c.side.Cluster)
		},
	).CheckedBy(func(ctx context.Context) (bool, error) {
		return isInstalled(ctx, c.side)
	}).WithHeadStart(func(ctx context.Context) error {
		_, err := ensureRelease(ctx, c.side)
		return err
	})
}

// install creates the release, or restores the objects and values that an existing one has lost. The agents start last,
// after the operator has defined CiliumNodeConfig.
func install(ctx context.Context, side providers.Side) error {
	live, err := ensureRelease(ctx, side)
	if err != nil {
		return err
	}
	if present, err := objectsPresent(ctx, side.Cluster); err != nil {
		return err
	} else if !present {
		if err := chart.Release(side).Reapply(ctx); err != nil {
			return err
		}
	}
	if err := rollout.AwaitDeployment(ctx, side.Cluster, kube.System, agents.Operator); err != nil {
		return err
	}
	if err := applyNodeConfig(ctx, side.Cluster, side.Plan); err != nil {
		return err
	}
	_, firstRollout := live.Values.Get(chart.AdmittedValue)
	// Each agent lists much of the cluster as it starts, so hundreds at once would swamp the API server.
	if firstRollout && rollout.BatchSize(len(side.Cluster.Cache.Nodes())) > 1 {
		if err := rollout.Admit(ctx, side.Cluster, kube.System, agents.DaemonSet, mark.Admitted); err != nil {
			return err
		}
	}
	changed, err := chart.RestoreValues(ctx, side, func(values helm.Values) helm.Values {
		return chart.UntilCleanup(side.Own, values)
	})
	if err == nil && changed && !firstRollout {
		err = agents.RestartOperator(ctx, side.Cluster)
	}
	if err != nil {
		return err
	}
	return awaitAgents(ctx, side.Cluster)
}

// ensureRelease starts no agent, so it need not wait until the old plugin is ready for one.
func ensureRelease(ctx context.Context, side providers.Side) (helm.Live, error) {
	live, err := chart.Release(side).Live(ctx)
	if errors.Is(err, helm.ErrNoRelease) {
		return installOperator(ctx, side)
	}
	return live, err
}

// installOperator readies the nodes, and installs the release with a selector that no node matches yet.
func installOperator(ctx context.Context, side providers.Side) (live helm.Live, err error) {
	d, err := stored.Read(side.Own)
	if err != nil {
		return live, err
	}
	data, err := side.Package(ctx)
	if err != nil {
		return live, err
	}
	loaded, err := helm.Decode(data)
	if err != nil {
		return live, err
	}
	task := host.Task{Name: "prepare-host", Script: prepareHostScript,
		Args: []string{removal.SavedSysctls, strconv.FormatBool(d.FixesSysctls)}}
	if err := side.Everywhere(ctx, task); err != nil {
		return live, err
	}
	values := chart.Values(side.Plan, d, loaded.Values)
	values.Set(chart.AdmittedValue, "true")
	if err := chart.Release(side).Deploy(ctx, loaded, values); err != nil {
		return live, err
	}
	return chart.Release(side).Live(ctx)
}

// awaitAgents waits for an agent on every node. It waits out a rollout too, unless restarts are held back.
func awaitAgents(ctx context.Context, cluster *kube.Cluster) error {
	set, err := rollout.AwaitDaemonSet(ctx, cluster, kube.System, agents.DaemonSet)
	if err != nil {
		return err
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return rollout.Admit(ctx, cluster, kube.System, agents.DaemonSet, "")
	}
	return rollout.Roll(ctx, cluster, kube.System, agents.DaemonSet, func(context.Context) error { return nil })
}

// isInstalled reports whether Cilium's objects exist with the run's settings. It runs before each node, so it reads no Helm
// release.
func isInstalled(ctx context.Context, side providers.Side) (bool, error) {
	d, err := stored.Read(side.Own)
	if err != nil {
		return false, err
	}
	if present, err := objectsPresent(ctx, side.Cluster); err != nil || !present {
		return false, err
	}
	if found, err := side.Cluster.List(ctx, ciliumapi.NodeConfig); err != nil || len(found) == 0 {
		return false, err
	}
	settings, err := agents.ReadSettings(ctx, side.Cluster)
	return err == nil && len(chart.RunConflicts(side.Plan, d, settings)) == 0, err
}

func objectsPresent(ctx context.Context, cluster *kube.Cluster) (bool, error) {
	for _, query := range agents.MainObjects() {
		if found, err := cluster.List(ctx, query); err != nil || len(found) == 0 {
			return false, err
		}
	}
	return true, nil
}

// uninstall deletes all of Cilium. The rollback has exported what users added to it.
func uninstall(ctx context.Context, side providers.Side) error {
	if err := removal.Uninstall(ctx, side); err != nil {
		return err
	}
	return removal.Erase(ctx, side)
}
