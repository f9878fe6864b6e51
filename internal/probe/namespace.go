package probe

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/rollout"
	"example.com/cni-migrate/internal/mark"
)

var namespaceQuery = kube.Query{Resource: kube.Namespaces, Name: Namespace, Labels: mark.Labels(Component)}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Namespace, Name: name, Labels: mark.Labels(Component)}
}

// prepareNamespace creates the probes' namespace, with what their pods need to start.
func (p Prober) prepareNamespace(ctx context.Context) error {
	existing, err := p.Cluster.Typed.CoreV1().Namespaces().Get(ctx, Namespace, metav1.GetOptions{})
	switch {
	case kube.IgnoreNotFound(err) != nil:
		return err
	case err != nil:
	case existing.Labels[mark.Component] != Component:
		return fmt.Errorf("the probes need namespace %s, which migrate did not create; delete it", Namespace)
	case existing.DeletionTimestamp != nil:
		if err := p.Cluster.AwaitGone(ctx, namespaceQuery); err != nil {
			return err
		}
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace, Labels: mark.Labels(Component)}}
	if err := p.Cluster.Apply(ctx, kube.Namespaces, namespace); err != nil {
		return err
	}
	// The default account appears only some time after its namespace.
	if err := p.Cluster.Apply(ctx, kube.ServiceAccounts, &corev1.ServiceAccount{ObjectMeta: meta(Component)}); err != nil {
		return err
	}
	for _, name := range p.Plan.Tools.PullSecrets {
		secret, err := p.Cluster.Typed.CoreV1().Secrets(kube.System).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			err = p.Cluster.Apply(ctx, kube.Secrets, &corev1.Secret{ObjectMeta: meta(name), Type: secret.Type, Data: secret.Data})
		}
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Prepare creates the probes' namespace with its policy, and a Service for each network's anchors.
func (p Prober) Prepare(ctx context.Context) error {
	if err := p.prepareNamespace(ctx); err != nil {
		return err
	}
	for _, plugin := range []string{p.Plan.From.Plugin, p.Plan.To.Plugin} {
		if err := p.Cluster.Apply(ctx, kube.Services, &corev1.Service{ObjectMeta: meta(plugin), Spec: corev1.ServiceSpec{
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack),
			Selector:       map[string]string{mark.Plugin: plugin, mark.Anchor: "true"},
			Ports:          []corev1.ServicePort{{Port: OpenPort, TargetPort: intstr.FromInt32(OpenPort)}},
		}}); err != nil {
			return err
		}
	}
	// The peer is admitted by its labels, so a success also proves that it was recognised, and that
	// nothing rewrote its address on the way.
	return p.Cluster.Apply(ctx, kube.NetworkPolicies, &networkingv1.NetworkPolicy{ObjectMeta: meta(Component),
		Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{
			From:  []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: mark.Labels(Component)}}},
			Ports: []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromInt32(OpenPort))}},
		}}}})
}

// Absent reports whether nothing of the probes is left.
func (p Prober) Absent(ctx context.Context) (bool, error) {
	found, err := p.Cluster.List(ctx, namespaceQuery)
	return len(found) == 0, err
}

// AwaitAbsent waits until nothing of the probes is left.
func (p Prober) AwaitAbsent(ctx context.Context) error {
	return p.Cluster.AwaitGone(ctx, namespaceQuery)
}

// DeleteAll deletes the probes' namespace, and returns once their pods are gone.
func (p Prober) DeleteAll(ctx context.Context) error {
	found, err := p.Cluster.List(ctx, namespaceQuery)
	if err != nil || len(found) == 0 {
		return err
	}
	if err := p.Cluster.Delete(ctx, kube.Namespaces, found[0], metav1.DeletePropagationBackground); err != nil {
		return err
	}
	// The namespace controller waits some seconds before it begins, and longer if it then finds pods.
	return rollout.DeletePods(ctx, p.Cluster, p.Cluster.Cache.OurPods(Component))
}
