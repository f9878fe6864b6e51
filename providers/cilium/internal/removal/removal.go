// Package removal takes Cilium out of a cluster: a source at cleanup, and a target in a rollback.
package removal

import (
	"cmp"
	"context"
	_ "embed"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/crd"
	"example.com/cni-migrate/internal/kube/nodeapi"
	"example.com/cni-migrate/internal/kube/rollout"
	"example.com/cni-migrate/internal/kube/wait"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/ciliumapi"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

//go:embed clean_hosts.sh
var cleanHostsScript string

const (
	// SavedSysctls is the file on each node that holds the kernel settings from before Cilium, until cleanup or rollback.
	SavedSysctls = "/var/lib/" + mark.Name + "-sysctls"
	// legacyCNIConfigMap holds the CNI config of a Cilium whose migration was stored in format 1.
	legacyCNIConfigMap = "cni-configuration"
)

var partOfCilium = labels.Set{"app.kubernetes.io/part-of": "cilium"}

// AllObjects selects what Uninstall and Erase delete, and a user may want back.
func AllObjects(ctx context.Context, cluster *kube.Cluster) ([]kube.Query, error) {
	remains, err := Leftovers(ctx, cluster)
	return append(agents.MainObjects(), remains...), err
}

// Leftovers selects the objects that Helm does not delete.
func Leftovers(ctx context.Context, cluster *kube.Cluster) ([]kube.Query, error) {
	crds, err := crd.InGroup(ctx, cluster, ciliumapi.Group)
	crds = slices.DeleteFunc(crds, func(q kube.Query) bool {
		return ciliumapi.IsTetragon(schema.ParseGroupResource(q.Name))
	})
	return append(crds,
		kube.Query{Resource: kube.Leases, Namespace: kube.System, Name: agents.Operator + "-resource-lock"},
		kube.Query{Resource: kube.ConfigMaps, Namespace: kube.System, Name: legacyCNIConfigMap, Labels: partOfCilium}), err
}

// Uninstall uninstalls the release, and waits until its pods have ended.
func Uninstall(ctx context.Context, side providers.Side) error {
	if err := chart.Release(side).Uninstall(ctx); err != nil {
		return err
	}
	return rollout.AwaitPodsGone(ctx, side.Cluster, func() []*corev1.Pod {
		return slices.DeleteFunc(side.Cluster.Cache.PodsIn(kube.System), func(pod *corev1.Pod) bool {
			return !partOfCilium.AsSelector().Matches(labels.Set(pod.Labels))
		})
	})
}

// Erase removes what an uninstalled Cilium leaves on the nodes and in the API.
func Erase(ctx context.Context, side providers.Side) error {
	d, err := stored.Read(side.Own)
	if err != nil {
		return err
	}
	task := host.Task{Name: "clean-cilium", Script: cleanHostsScript, Mounts: []string{"/sys/fs/bpf"},
		Args: []string{side.Plan.ConfDir, side.Own.ConfigFile, side.Plan.BinDir, d.RunPath, SavedSysctls}}
	if err := side.Everywhere(ctx, task); err != nil {
		return err
	}
	remains, err := Leftovers(ctx, side.Cluster)
	if err != nil {
		return err
	}
	if err := side.Cluster.Remove(ctx, remains...); err != nil {
		return err
	}
	// Helm has deleted the namespaces that it made, and a new start would fail on one that is still terminating.
	for _, name := range d.Namespaces {
		if err := awaitNotTerminating(ctx, side.Cluster, name); err != nil {
			return err
		}
	}
	if err := nodeapi.RemoveAnnotations(ctx, side.Cluster, "network."+ciliumapi.Group+"/", "io.cilium.network."); err != nil {
		return err
	}
	return nodeapi.SignNetworkCondition(ctx, side.Cluster, cmp.Or(side.Peer.Router, side.Peer.Plugin))
}

// awaitNotTerminating waits until a namespace is gone, if it is being deleted.
func awaitNotTerminating(ctx context.Context, cluster *kube.Cluster, namespace string) error {
	query := kube.Query{Resource: kube.Namespaces, Name: namespace}
	return kube.Await(ctx, cluster, query, func(found []metav1.PartialObjectMetadata) ([]wait.Blocker, error) {
		if len(found) > 0 && found[0].DeletionTimestamp != nil {
			return wait.For("Namespace "+namespace, "not deleted yet"), nil
		}
		return nil, nil
	})
}
