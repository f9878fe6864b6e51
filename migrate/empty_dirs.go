package migrate

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/podmove"
	"example.com/cni-migrate/internal/pods"
)

// readEmptyDirs adds to the inventory what the undecided emptyDir volumes hold. It replaces the inventory's pods with
// the present ones, so that the checks judge the very pods whose volumes were read.
func readEmptyDirs(ctx context.Context, hosts host.Hosts, inv *inventory.Inventory) error {
	inv.Pods, inv.EmptyDirs = slices.DeleteFunc(hosts.Cluster.Cache.Pods(), pods.Ours), host.EmptyDirs{}
	residents := inv.PodsByNode()
	var mu sync.Mutex
	err := kube.Each(ctx, slices.Sorted(maps.Keys(residents)), func(ctx context.Context, node string) error {
		moving := slices.DeleteFunc(residents[node], func(pod *corev1.Pod) bool { return !pods.On(hosts.Plan.From, pod) })
		read, err := hosts.ReadEmptyDirs(ctx, node, podmove.VolumesToRead(moving, hosts.Plan.Waivers))
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(inv.EmptyDirs, read)
		return host.IgnoreNodeGone(err)
	})
	inv.Pods = slices.DeleteFunc(inv.Pods, func(pod *corev1.Pod) bool {
		_, found := podmove.DataOf(pod, inv.EmptyDirs)
		return found && podmove.Ended(hosts.Cluster.Cache, pod)
	})
	return err
}
