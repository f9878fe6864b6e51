package cilium

import (
	"context"
	_ "embed"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/providers"
)

//go:embed clean_hosts.sh
var cleanHostsScript string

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
	d, err := detailsOf(t.Plan)
	if err != nil {
		return err
	}
	if err := t.release().Uninstall(); err != nil {
		return err
	}
	if err := t.Cluster.AwaitPodsGone(ctx, func() []*corev1.Pod {
		return slices.DeleteFunc(t.Cluster.PodsIn(kube.System), func(pod *corev1.Pod) bool {
			return pod.Labels["app.kubernetes.io/part-of"] != "cilium"
		})
	}); err != nil {
		return err
	}
	if err := t.Everywhere(ctx, host.Task{Name: "clean-cilium", Script: cleanHostsScript, Mounts: []string{"/sys/fs/bpf"},
		Args: []string{t.Plan.ConfDir, t.Plan.To.ConfigFile, t.Plan.BinDir, d.RunPath}}); err != nil {
		return err
	}
	crds, err := t.Cluster.GroupCRDs(ctx, group)
	if err != nil {
		return err
	}
	crds = slices.DeleteFunc(crds, func(q kube.Query) bool { return isTetragons(schema.ParseGroupResource(q.Name)) })
	if err := t.Cluster.Remove(ctx, append(crds, kube.Query{Resource: kube.Leases, Namespace: kube.System, Name: operator + "-resource-lock"})...); err != nil {
		return err
	}
	// Helm has deleted the namespaces that it made, and a new start would fail on one that lingers.
	for _, name := range d.Namespaces {
		if err := kube.Await(ctx, t.Cluster, kube.Query{Resource: kube.Namespaces, Name: name}, func(found []metav1.PartialObjectMetadata) (string, error) {
			if len(found) > 0 && found[0].DeletionTimestamp != nil {
				return "namespace " + name + " to be deleted", nil
			}
			return "", nil
		}); err != nil {
			return err
		}
	}
	return nil
}
