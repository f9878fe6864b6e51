package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	model "example.com/cni-migrate/internal/policy"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/cnp"
)

// Fits refuses policies that would overflow the policy map of a running agent.
func (t Target) Fits(ctx context.Context, translation model.Translation) error {
	use := translation.Map
	if use.Entries == 0 {
		return nil
	}
	size, err := runningMapSize(ctx, t.side)
	if err != nil || use.Entries <= size {
		return err
	}
	return fault.Refused("%s would need %d entries in Cilium's policy map, and its agents run with room for %d; "+
		"make the policies smaller, "+
		"or set %s to %d in Helm release %s and restart the agents", use.Pods, use.Entries, size, chart.MapSizeValue, use.Size,
		chart.ReleaseName(t.side.Plan))
}

// runningMapSize returns the size that every agent has. An agent reads it as it starts, so a size above
// the one that we installed counts only once all have started since it was written.
func runningMapSize(ctx context.Context, side providers.Side) (int, error) {
	config, err := side.Cluster.Typed.CoreV1().ConfigMaps(kube.System).Get(ctx, agents.ConfigMap, metav1.GetOptions{})
	if err != nil {
		return 0, fmt.Errorf("read the size of Cilium's policy map: %w", err)
	}
	set, err := side.Cluster.Typed.AppsV1().DaemonSets(kube.System).Get(ctx, agents.DaemonSet, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return 0, fmt.Errorf("read the size of Cilium's policy map: %w", err)
	}
	settings := agents.SettingsOf(config.Data, set, nil)
	size, _ := strconv.Atoi(settings.Effective()[chart.MapSizeKey])
	size = min(cmp.Or(size, cnp.DefaultMapSize), cnp.MaxMapSize)
	outdated := anyAgentPredates(config, side.Cluster.Cache.PodsIn(kube.System))
	if _, overridden := settings.Agent[chart.MapSizeKey]; overridden {
		outdated = set.Status.ObservedGeneration < set.Generation || set.Status.UpdatedNumberScheduled < set.Status.DesiredNumberScheduled
	}
	if size <= chart.PlannedMapSize(side.Plan) || !outdated {
		return size, nil
	}
	data, err := side.Package(ctx)
	if err != nil {
		return 0, err
	}
	loaded, err := helm.Decode(data)
	return min(size, chart.InstalledMapSize(side.Plan, loaded.Values)), err
}

// anyAgentPredates reports whether any agent was created before the last write to the ConfigMap.
func anyAgentPredates(config *corev1.ConfigMap, pods []*corev1.Pod) bool {
	var written time.Time
	for _, write := range config.ManagedFields {
		if write.Time != nil && write.Time.After(written) {
			written = write.Time.Time
		}
	}
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return owner != nil && owner.Kind == "DaemonSet" && owner.Name == agents.DaemonSet &&
			pod.CreationTimestamp.Time.Before(written)
	})
}
