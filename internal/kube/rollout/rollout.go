// Package rollout starts, restarts and awaits the pods of DaemonSets and Deployments, a batch of nodes at a time.
package rollout

import (
	"context"
	"fmt"
	"iter"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/cache"
	"example.com/cni-migrate/internal/kube/nodeapi"
	"example.com/cni-migrate/internal/kube/wait"
	"example.com/cni-migrate/internal/pods"
)

// BatchSize is how many nodes' network agents may be down at once.
func BatchSize(nodes int) int { return max(1, nodes/20) }

// AwaitDaemonSet waits until the controller has seen the DaemonSet as it is now, and returns it.
func AwaitDaemonSet(ctx context.Context, c *kube.Cluster, namespace, name string) (*appsv1.DaemonSet, error) {
	var seen appsv1.DaemonSet
	err := kube.Await(ctx, c, kube.Query{Resource: kube.DaemonSets, Namespace: namespace, Name: name}, func(sets []appsv1.DaemonSet) ([]wait.Blocker, error) {
		if len(sets) == 0 {
			return nil, fmt.Errorf("DaemonSet %s/%s is gone", namespace, name)
		}
		if seen = sets[0]; seen.Status.ObservedGeneration < seen.Generation {
			return wait.For("DaemonSet "+name, "its controller has not seen the change"), nil
		}
		return nil, nil
	})
	return &seen, err
}

// Roll waits until each Ready node runs a Ready pod of the DaemonSet's present template. It deletes outdated pods
// itself, a batch at a time and each time after mayRestart, since the controller's stock pace is one by one.
func Roll(ctx context.Context, c *kube.Cluster, namespace, name string, mayRestart func(context.Context) error) error {
	set, err := AwaitDaemonSet(ctx, c, namespace, name)
	if err != nil {
		return err
	}
	revision, err := revisionOf(ctx, c, set)
	if err != nil {
		return err
	}
	isOutdated := func(pod *corev1.Pod) bool { return pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] != revision }
	return replace(ctx, c, set, isOutdated, mayRestart)
}

// Restart replaces the pods that the DaemonSet has now, a batch at a time. It is for a change to what they read as they
// start, and leaves the template as it is.
func Restart(ctx context.Context, c *kube.Cluster, namespace, name string) error {
	set, err := AwaitDaemonSet(ctx, c, namespace, name)
	if err != nil {
		return err
	}
	present := sets.New[types.UID]()
	for _, pod := range c.Cache.PodsOf(set.UID) {
		present.Insert(pod.UID)
	}
	// The controller has no reason to take any down.
	set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	return replace(ctx, c, set, func(pod *corev1.Pod) bool { return present.Has(pod.UID) }, func(context.Context) error { return nil })
}

func replace(ctx context.Context, c *kube.Cluster, set *appsv1.DaemonSet, isOutdated func(*corev1.Pod) bool, mayRestart func(context.Context) error) error {
	return inBatches(ctx, c, set.Name, func() (r progress[*corev1.Pod]) {
		for node, pod := range agents(c, set) {
			if pod != nil && pod.DeletionTimestamp == nil && isOutdated(pod) {
				r.await(pod, node, "outdated")
			} else {
				r.count(node, pod)
			}
		}
		if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
			r.reserved = 1
		}
		return r
	}, func(outdated []*corev1.Pod) error {
		if err := mayRestart(ctx); err != nil {
			return err
		}
		return DeletePods(ctx, c, outdated)
	})
}

// Admit starts a DaemonSet that selects the label, by giving that to a batch of nodes at a time. Without a label, it only waits.
func Admit(ctx context.Context, c *kube.Cluster, namespace, name, label string) error {
	set, err := AwaitDaemonSet(ctx, c, namespace, name)
	if err != nil {
		return err
	}
	return inBatches(ctx, c, name, func() (r progress[*corev1.Node]) {
		for node, pod := range agents(c, set) {
			if label != "" && node.Labels[label] == "" {
				r.await(node, node, "not its turn")
			} else {
				r.count(node, pod)
			}
		}
		return r
	}, func(nodes []*corev1.Node) error {
		return kube.Each(ctx, nodes, func(ctx context.Context, node *corev1.Node) error {
			return nodeapi.Apply(ctx, c, node.Name, nodeapi.SetLabel(label, "true"))
		})
	})
}

// progress is a DaemonSet's pods at one moment.
type progress[T any] struct {
	ready            int
	unready, waiting []wait.Blocker
	// left are those that wait for their turn.
	left []T
	// reserved is how many the controller may take down by itself at any moment.
	reserved int
}

func (r *progress[T]) await(item T, node *corev1.Node, reason string) {
	r.left, r.waiting = append(r.left, item), append(r.waiting, wait.Blocker{Object: node.Name, Reason: reason})
}

func (r *progress[T]) count(node *corev1.Node, pod *corev1.Pod) {
	switch {
	case pod == nil:
		r.unready = append(r.unready, wait.Blocker{Object: node.Name, Reason: "no pod"})
	case !pods.Ready(pod):
		r.unready = append(r.unready, wait.Blocker{Object: node.Name, Reason: pods.Obstacle(pod)})
	default:
		r.ready++
	}
}

// due returns those whose turn it is. The first goes alone, and the others once half a batch has room.
func (r *progress[T]) due(nodes int) []T {
	most := BatchSize(nodes)
	if r.ready == 0 {
		most = 1
	}
	room := most - r.reserved - len(r.unready)
	if room < max(1, most/2) {
		return nil
	}
	return r.left[:min(room, len(r.left))]
}

func inBatches[T any](ctx context.Context, c *kube.Cluster, name string, look func() progress[T], take func([]T) error) error {
	for {
		var due []T
		err := c.Cache.Until(ctx, func() ([]wait.Blocker, error) {
			r := look()
			if due = r.due(c.Cache.NodeCount()); len(due) > 0 {
				return nil, nil
			}
			blockers := slices.Concat(r.unready, r.waiting)
			for i := range blockers {
				blockers[i].Object = name + " on " + blockers[i].Object
			}
			return blockers, nil
		})
		if err != nil || len(due) == 0 {
			return err
		}
		if err := take(due); err != nil {
			return err
		}
	}
}

// revisionOf returns the hash that the controller gives to pods of the present template.
func revisionOf(ctx context.Context, c *kube.Cluster, set *appsv1.DaemonSet) (string, error) {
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

// agents gives each Ready node with its pod of the DaemonSet, or nil.
func agents(c *kube.Cluster, set *appsv1.DaemonSet) iter.Seq2[*corev1.Node, *corev1.Pod] {
	byNode := map[string]*corev1.Pod{}
	for _, pod := range c.Cache.PodsOf(set.UID) {
		if other := byNode[pod.Spec.NodeName]; other == nil || other.DeletionTimestamp != nil {
			byNode[pod.Spec.NodeName] = pod
		}
	}
	return func(yield func(*corev1.Node, *corev1.Pod) bool) {
		for _, node := range c.Cache.Nodes() {
			if pods.NodeReady(node) && !yield(node, byNode[node.Name]) {
				return
			}
		}
	}
}

// AwaitAgent waits until a node has a Ready pod of the DaemonSet, or is gone.
func AwaitAgent(ctx context.Context, c *kube.Cluster, namespace, name, node string) error {
	return c.Cache.Until(ctx, func() ([]wait.Blocker, error) {
		if c.Cache.Node(node) == nil || slices.ContainsFunc(c.Cache.PodsOn(node), func(pod *corev1.Pod) bool { return pods.Workload(pod) == namespace+"/"+name && pods.Ready(pod) }) {
			return nil, nil
		}
		return wait.For(name+" on "+node, "not Ready"), nil
	}, cache.OnNode(node))
}

// AwaitDeployment waits until the Deployment has a replica available.
func AwaitDeployment(ctx context.Context, c *kube.Cluster, namespace, name string) error {
	return kube.Await(ctx, c, kube.Query{Resource: kube.Deployments, Namespace: namespace, Name: name}, func(found []appsv1.Deployment) ([]wait.Blocker, error) {
		if len(found) == 0 {
			return nil, fmt.Errorf("deployment %s/%s is gone", namespace, name)
		}
		if status := found[0].Status; status.ObservedGeneration >= found[0].Generation && status.AvailableReplicas > 0 {
			return nil, nil
		}
		return wait.For("Deployment "+namespace+"/"+name, "no replica is available"), nil
	})
}
