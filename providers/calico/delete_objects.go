package calico

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/providers"
)

// accounts name the service accounts, roles and bindings of Calico's manifests.
var accounts = []string{"calico-node", "calico-cni-plugin", controllers, "calico-tier-getter"}

func (s source) deleteObjects() providers.Step {
	return providers.Step{
		Name: "delete-calico-objects", Stage: providers.Remove,
		Summary: "Delete Calico's annotations, configuration, accounts and CRDs",
		Deletes: s.objects,
		Do: func(ctx context.Context) error {
			if err := s.removePodNotes(ctx, func(*corev1.Pod) bool { return true }); err != nil {
				return err
			}
			if err := kube.Each(ctx, s.Cluster.Nodes(), s.removeNodeNotes); err != nil {
				return err
			}
			queries, err := s.objects(ctx)
			if err != nil {
				return err
			}
			return s.Cluster.Remove(ctx, queries...)
		},
	}
}

// objects goes by exact name and exact group. Calico's manifests also ship Kubernetes' own policy CRDs,
// and installers put Calico's labels on those.
func (s source) objects(ctx context.Context) ([]kube.Query, error) {
	d, err := s.details()
	if err != nil {
		return nil, err
	}
	crds, err := s.Cluster.GroupCRDs(ctx, storageGroup)
	return slices.Concat(
		named(kube.ConfigMaps, d.Namespace, "calico-config"),
		named(kube.Services, d.Namespace, typha),
		named(kube.DisruptionBudgets, d.Namespace, deployments...),
		named(kube.ClusterRoleBindings, "", accounts...),
		named(kube.ClusterRoles, "", accounts...),
		named(kube.ServiceAccounts, d.Namespace, accounts...),
		crds,
	), err
}

func (s source) removeNodeNotes(ctx context.Context, node *corev1.Node) error {
	return kube.IgnoreNotFound(s.Cluster.PatchNode(ctx, node.Name, func(node *corev1.Node, patch *kube.NodePatch) error {
		for key := range node.Annotations {
			if strings.HasPrefix(key, "projectcalico.org/") {
				patch.Metadata.Annotations[key] = nil
			}
		}
		return nil
	}))
}
