package calico

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers"
)

func (s source) nodeSteps() []providers.NodeStep {
	return []providers.NodeStep{{
		Name: "check-calico-address", Before: providers.Cordon,
		Summary: "Check that Calico has not taken an address of the new range for the node's own",
		Do: func(_ context.Context, node *corev1.Node) error {
			for _, f := range families {
				if address, known := f.addressOf(node); known && s.Plan.To.Contains(address.Addr()) {
					return fmt.Errorf("calico-node took %s for the address of node %s; set %s back to a method that avoids %s",
						address.Addr(), node.Name, f.variable(), s.Plan.To.HostLink)
				}
			}
			return nil
		},
	}, {
		Name: "await-calico", Before: providers.Relabel, Back: true,
		Summary: "Wait until calico-node is Ready on the node",
		Do: func(ctx context.Context, node *corev1.Node) error {
			d, err := s.details()
			if err != nil {
				return err
			}
			return s.Cluster.Until(ctx, func() (string, error) {
				if slices.ContainsFunc(s.Cluster.PodsOn(node.Name), func(pod *corev1.Pod) bool { return d.isAgent(pod) && pods.Ready(pod) }) {
					return "", nil
				}
				return "calico-node to be Ready on " + node.Name, nil
			}, kube.OnNode(node.Name))
		},
	}}
}

func (d details) isAgent(pod *corev1.Pod) bool {
	return pod.Namespace == d.Namespace && labels.SelectorFromSet(d.PodLabels).Matches(labels.Set(pod.Labels))
}
