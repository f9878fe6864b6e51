package podmove

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube/cache"
	"example.com/cni-migrate/internal/pods"
)

// emptyFor is how long after a node's report that a pod's volumes are empty its eviction may be sent.
const emptyFor = 3 * time.Second

// volumeGuard keeps a drain from evicting a pod whose emptyDir volumes hold data. It stores nothing, so each drain
// asks the node for itself.
type volumeGuard struct {
	drainer *Drainer
	// seenEmpty holds when the node last reported that each pod's volumes are empty.
	seenEmpty map[types.UID]time.Time
}

// guards reports whether the pod's eviction depends on what the node reports.
func (g *volumeGuard) guards(pod *corev1.Pod) bool {
	d := g.drainer
	return needsEvidence(pod, d.Waivers) && !d.keepsRunning(pod) && !d.Ledger.isEvicted(pod.UID)
}

// recentlyEmpty reports whether the last report on the pod is new enough to evict it by.
func (g *volumeGuard) recentlyEmpty(pod *corev1.Pod) bool {
	at, seen := g.seenEmpty[pod.UID]
	return seen && time.Since(at) <= emptyFor
}

// checkNew is check, unless each of the pods has passed it before.
func (g *volumeGuard) checkNew(ctx context.Context, leaving []*corev1.Pod) error {
	isNew := func(pod *corev1.Pod) bool { return g.guards(pod) && g.seenEmpty[pod.UID].IsZero() }
	if !slices.ContainsFunc(leaving, isNew) {
		return nil
	}
	return g.check(ctx, leaving)
}

// check reads the volumes of all the pods at once, and returns an error if one of them may hold data.
func (g *volumeGuard) check(ctx context.Context, leaving []*corev1.Pod) error {
	d := g.drainer
	guarded := slices.DeleteFunc(slices.Clone(leaving), func(pod *corev1.Pod) bool { return !g.guards(pod) })
	for _, pod := range guarded {
		delete(g.seenEmpty, pod.UID)
	}
	var read host.EmptyDirs
	if volumes := VolumesToRead(guarded, d.Waivers); len(volumes) > 0 {
		var err error
		if read, err = d.ReadEmptyDirs(ctx, d.Node, volumes); err != nil {
			return fmt.Errorf("find out whether the emptyDir volumes of %s hold data: %w; fix that, or accept their loss with --waive %s=%s",
				pods.Name(guarded[0]), err, EmptyDirData, pods.Workload(guarded[0]))
		}
	}
	for _, pod := range guarded {
		switch data, found := DataOf(pod, read); {
		case !found:
			g.seenEmpty[pod.UID] = time.Now()
		case !Ended(d.Cluster.Cache, pod):
			return emptyDirLoss().refuse(pod, data.Detail)
		}
	}
	return nil
}

// Ended reports whether the pod has gone, finished or begun to terminate since that copy of it was made.
// The kubelet deletes its volumes then, so what was read of them no longer counts.
func Ended(cached *cache.Cache, pod *corev1.Pod) bool {
	now := cached.Pod(pod.Namespace, pod.Name)
	return now == nil || now.UID != pod.UID || now.DeletionTimestamp != nil || pods.Finished(now)
}
