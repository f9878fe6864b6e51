package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/pods"
)

// DeletePods deletes pods of ours or of a plugin, never a workload's, and waits until they are gone.
func (c *Cluster) DeletePods(ctx context.Context, doomed []*corev1.Pod) error {
	err := Each(ctx, doomed, func(ctx context.Context, pod *corev1.Pod) error {
		return c.Delete(ctx, corev1.SchemeGroupVersion.WithResource("pods"), pod, metav1.DeletePropagationBackground)
	})
	if err != nil {
		return err
	}
	return c.AwaitPodsGone(ctx, func() []*corev1.Pod {
		return slices.DeleteFunc(slices.Clone(doomed), func(pod *corev1.Pod) bool {
			cached := c.Pod(pod.Namespace, pod.Name)
			return cached == nil || cached.UID != pod.UID
		})
	})
}

// AwaitPodsGone waits until left returns no pod on a node that still exists.
func (c *Cluster) AwaitPodsGone(ctx context.Context, left func() []*corev1.Pod) error {
	return c.Until(ctx, func() (string, error) {
		var names []string
		for _, pod := range left() {
			if pod.Spec.NodeName == "" || c.Node(pod.Spec.NodeName) != nil {
				names = append(names, pods.Name(pod)+" on "+pod.Spec.NodeName)
			}
		}
		slices.Sort(names)
		return Pending("%s to end", names), nil
	})
}
