package flannel

import (
	"context"
	"slices"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/nodeapi"
	"example.com/cni-migrate/migrate/workflow"
)

const annotationPrefix = "flannel.alpha.coreos.com/"

// deleteObjects returns the step that removes the rest of Flannel from the API.
func (f Flannel) deleteObjects() workflow.Step {
	return workflow.NewStep("delete-flannel-objects", "Delete Flannel's annotations, configuration, account and namespace",
		f.withDetails(func(ctx context.Context, d details) error {
			cluster := f.side.Cluster
			if err := cluster.Remove(ctx, leftovers(d)...); err != nil {
				return err
			}
			if err := nodeapi.RemoveAnnotations(ctx, cluster, annotationPrefix); err != nil {
				return err
			}
			return nodeapi.SignNetworkCondition(ctx, cluster, f.side.Peer.Plugin)
		}),
	).Deleting(f.selecting(leftovers))
}

// leftovers selects Flannel's objects other than its DaemonSet. It leaves out a ServiceAccount or namespace that may be shared.
func leftovers(d details) []kube.Query {
	queries := slices.Concat(
		kube.Named(kube.ConfigMaps, d.Namespace, d.ConfigMap),
		kube.Named(kube.ClusterRoleBindings, "", "flannel"),
		kube.Named(kube.ClusterRoles, "", "flannel"),
	)
	if d.Account == "flannel" {
		queries = append(queries, kube.Named(kube.ServiceAccounts, d.Namespace, d.Account)...)
	}
	if d.OwnsNamespace {
		queries = append(queries, kube.Named(kube.Namespaces, "", d.Namespace)...)
	}
	return queries
}
