package kubeproxy

import (
	"context"
	"fmt"
	"slices"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/rollout"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
)

const name = inventory.KubeProxyName

// ClusterCIDR makes the steps that change the setting.
type ClusterCIDR struct {
	Cluster *kube.Cluster
	Plan    *plan.Plan
}

// Widen returns the step that has the clusterCIDR cover both pod CIDRs, if the plan has one that does.
func (c ClusterCIDR) Widen() workflow.Steps {
	planned := c.Plan.KubeProxy
	widen := func(ctx context.Context) error { return c.set(ctx, planned.During) }
	restore := func(ctx context.Context) error { return c.set(ctx, planned.Before) }
	isWide := func(ctx context.Context) (bool, error) {
		now, _, err := c.read(ctx)
		return now != planned.Before, err
	}
	return workflow.If(planned.During != planned.Before,
		workflow.NewStep("widen-kube-proxy", "Widen kube-proxy's clusterCIDR to cover both pod CIDRs, and restart it in batches", widen).
			UndoneBy("Restore kube-proxy's clusterCIDR, and restart it in batches", restore).
			CheckedBy(isWide))
}

// Narrow returns the step that makes the new pod CIDR the clusterCIDR, if the plan can.
func (c ClusterCIDR) Narrow() workflow.Steps {
	planned := c.Plan.KubeProxy
	narrow := func(ctx context.Context) error {
		zerolog.Ctx(ctx).Info().Msg(check.KeepClusterCIDR(c.Plan))
		return c.set(ctx, planned.After)
	}
	return workflow.If(planned.After != "",
		workflow.NewStep("narrow-kube-proxy", "Set kube-proxy's clusterCIDR to the new pod CIDR, and restart it in batches", narrow))
}

// set changes the value, unless someone has given it one of their own or removed kube-proxy, and restarts the pods.
// It restarts them even if the value is in place, since a command may have been killed between the two.
func (c ClusterCIDR) set(ctx context.Context, wanted string) error {
	planned, ours := c.Plan.KubeProxy, false
	err := kube.OnConflict(func() error {
		now, write, err := c.read(ctx)
		if ours = slices.Contains([]string{planned.Before, planned.During, planned.After}, now); err != nil || !ours || now == wanted {
			return err
		}
		return write(wanted)
	})
	switch {
	case err != nil:
		return fmt.Errorf("set kube-proxy's clusterCIDR to %s: %w", wanted, err)
	case !ours:
		zerolog.Ctx(ctx).Warn().Msgf("someone has changed or removed kube-proxy's clusterCIDR, so it is not set to %s", wanted)
		return nil
	case planned.ConfigKey == "":
		return rollout.Roll(ctx, c.Cluster, kube.System, name, func(context.Context) error { return nil })
	}
	return rollout.Restart(ctx, c.Cluster, kube.System, name)
}

// read returns the present value, or "" if there is none, and what replaces it as long as its object does not change.
func (c ClusterCIDR) read(ctx context.Context) (now string, write func(string) error, err error) {
	set, err := c.Cluster.Typed.AppsV1().DaemonSets(kube.System).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", nil, kube.IgnoreNotFound(err)
	}
	key := c.Plan.KubeProxy.ConfigKey
	if key == "" {
		found := flagOf(&set.Spec.Template.Spec)
		return found.value, func(value string) error {
			return c.Cluster.Change(ctx, kube.DaemonSets, set,
				kube.Operation{Op: "replace", Path: "/spec/template/spec" + found.path, Value: withValue(inFlag, found.word, value)})
		}, nil
	}
	config, err := c.Cluster.Typed.CoreV1().ConfigMaps(kube.System).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", nil, kube.IgnoreNotFound(err)
	}
	return valueIn(inFile, config.Data[key]), func(value string) error {
		return c.Cluster.Change(ctx, kube.ConfigMaps, config,
			kube.Operation{Op: "replace", Path: "/data/" + key, Value: withValue(inFile, config.Data[key], value)})
	}, nil
}
