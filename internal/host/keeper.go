package host

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/rollout"
	"example.com/cni-migrate/internal/mark"
)

// A Keeper is a DaemonSet that keeps a firewall rule on every node, through reboots and on nodes that join. It is for a rule
// that only some clusters need, or that must outlast the node helpers.
type Keeper struct {
	Hosts Hosts
	Name  string
}

func (k Keeper) query() kube.Query {
	return kube.Query{Resource: kube.DaemonSets, Namespace: kube.System, Name: mark.Name + "-" + k.Name, Labels: mark.Labels(k.Name)}
}

// Start runs the task's script on every node, and waits until each has created /tmp/converged.
func (k Keeper) Start(ctx context.Context, task Task) error {
	q := k.query()
	task.Name = k.Name
	if err := k.Hosts.Cluster.Apply(ctx, q.Resource, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: q.Namespace, Name: q.Name, Labels: q.Labels},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: q.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: q.Labels}, Spec: k.Hosts.lastingSpec(task)},
		},
	}); err != nil {
		return err
	}
	return rollout.Admit(ctx, k.Hosts.Cluster, q.Namespace, q.Name, "")
}

// Present reports whether the DaemonSet is there.
func (k Keeper) Present(ctx context.Context) (bool, error) {
	sets, err := k.Hosts.Cluster.List(ctx, k.query())
	return len(sets) > 0 && sets[0].GetDeletionTimestamp() == nil, err
}

// Stop deletes the DaemonSet, and once its pods are gone runs the task that removes the rule.
func (k Keeper) Stop(ctx context.Context, removal Task) error {
	cluster := k.Hosts.Cluster
	if err := cluster.Remove(ctx, k.query()); err != nil {
		return err
	}
	if err := rollout.AwaitPodsGone(ctx, cluster, func() []*corev1.Pod { return cluster.Cache.OurPods(k.Name) }); err != nil {
		return err
	}
	return k.Hosts.Everywhere(ctx, removal)
}
