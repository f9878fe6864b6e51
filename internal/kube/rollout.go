package kube

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/pods"
)

// parallelism bounds the requests and pods that one fleet-wide step has under way.
const parallelism = 24

// Each calls do for every item, a bounded number at once, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// BatchSize is how many nodes' network agents may be down at once.
func BatchSize(nodes int) int { return max(1, nodes/20) }

// AwaitDaemonSet waits until the controller has seen the DaemonSet as it is now, and returns it.
func (c *Cluster) AwaitDaemonSet(ctx context.Context, namespace, name string) (*appsv1.DaemonSet, error) {
	var seen appsv1.DaemonSet
	err := Await(ctx, c, Query{Resource: DaemonSets, Namespace: namespace, Name: name}, func(sets []appsv1.DaemonSet) (string, error) {
		if len(sets) == 0 {
			return "", fmt.Errorf("DaemonSet %s/%s is gone", namespace, name)
		}
		if seen = sets[0]; seen.Status.ObservedGeneration < seen.Generation {
			return "the controller to see DaemonSet " + name, nil
		}
		return "", nil
	})
	return &seen, err
}

// Roll waits until each Ready node runs a Ready pod of the DaemonSet's present template. Where the
// controller leaves outdated pods alone (OnDelete), it deletes them in batches, each after mayRestart.
func (c *Cluster) Roll(ctx context.Context, namespace, name string, mayRestart func(context.Context) error) error {
	set, err := c.AwaitDaemonSet(ctx, namespace, name)
	if err != nil {
		return err
	}
	manual := set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	revision, err := c.revisionOf(ctx, set)
	if err != nil {
		return err
	}
	for {
		var outdated []*corev1.Pod
		err := c.Until(ctx, func() (string, error) {
			var unready []string
			unready, outdated = c.rolloutOf(set, revision)
			if !manual {
				for _, pod := range outdated {
					unready = append(unready, pod.Spec.NodeName+" (outdated)")
				}
			}
			return Pending(name+" on %s", unready), nil
		})
		if err != nil || len(outdated) == 0 {
			return err
		}
		if err := mayRestart(ctx); err != nil {
			return err
		}
		if err := c.DeletePods(ctx, outdated[:min(len(outdated), BatchSize(len(c.Nodes())))]); err != nil {
			return err
		}
	}
}

// revisionOf returns the hash that the controller gives to pods of the present template.
func (c *Cluster) revisionOf(ctx context.Context, set *appsv1.DaemonSet) (string, error) {
	revisions, err := c.Typed.AppsV1().ControllerRevisions(set.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	if err != nil {
		return "", err
	}
	var newest appsv1.ControllerRevision
	for _, revision := range revisions.Items {
		if metav1.IsControlledBy(&revision, set) && revision.Revision > newest.Revision {
			newest = revision
		}
	}
	return newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], nil
}

func (c *Cluster) rolloutOf(set *appsv1.DaemonSet, revision string) (unready []string, outdated []*corev1.Pod) {
	byNode := map[string]*corev1.Pod{}
	for _, pod := range c.PodsOf(set.UID) {
		if other := byNode[pod.Spec.NodeName]; other == nil || other.DeletionTimestamp != nil {
			byNode[pod.Spec.NodeName] = pod
		}
	}
	for _, node := range c.Nodes() {
		switch pod := byNode[node.Name]; {
		case !pods.NodeReady(node):
		case pod == nil:
			unready = append(unready, node.Name+" (no pod)")
		case pod.DeletionTimestamp == nil && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] != revision:
			outdated = append(outdated, pod)
		case !pods.Ready(pod):
			unready = append(unready, node.Name+" ("+pods.Obstacle(pod)+")")
		}
	}
	return unready, outdated
}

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
		return Pending("%s to end", names), nil
	})
}

// AwaitDeployment waits until the Deployment has a replica available.
func (c *Cluster) AwaitDeployment(ctx context.Context, namespace, name string) error {
	return Await(ctx, c, Query{Resource: Deployments, Namespace: namespace, Name: name}, func(found []appsv1.Deployment) (string, error) {
		if len(found) == 0 {
			return "", fmt.Errorf("deployment %s/%s is gone", namespace, name)
		}
		if status := found[0].Status; status.ObservedGeneration >= found[0].Generation && status.AvailableReplicas > 0 {
			return "", nil
		}
		return "a replica of Deployment " + namespace + "/" + name, nil
	})
}
