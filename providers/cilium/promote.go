package cilium

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers"
)

const (
	// podsStarting is the waiver for restarting agents in a cluster that is never quiet.
	podsStarting = "pods-starting"
	// startingFor is how long an unready pod counts as starting, and not as broken.
	startingFor = 2 * time.Minute
)

func (t target) promote() providers.Step {
	return providers.Step{
		Name: "promote-cilium", Stage: providers.Promote,
		Summary: "Give Cilium the CNI list and masquerading, for its agents to take up as they restart",
		Do: func(ctx context.Context) error {
			d, err := detailsOf(t.Plan)
			if err != nil {
				return err
			}
			inv, err := inventory.Read(ctx, t.Cluster, func(schema.GroupResource) bool { return false })
			if err != nil {
				return err
			}
			list, notes := finalList(d.Chain, t.Plan.To.Entry, inv.Templates())
			for _, note := range notes {
				zerolog.Ctx(ctx).Warn().Msg(note)
			}
			if err := t.Cluster.Apply(ctx, kube.ConfigMaps, &corev1.ConfigMap{Data: map[string]string{"cni-config": list},
				ObjectMeta: metav1.ObjectMeta{Namespace: kube.System, Name: listConfigMap, Labels: map[string]string{"app.kubernetes.io/part-of": "cilium"}},
			}); err != nil {
				return err
			}
			return t.deploy(ctx, promoting)
		},
	}
}

// finalList keeps a chained plugin only if something uses it. Cilium does not install their programs
// as the old plugin did, and a new node that lacks one starts no pod.
func finalList(chain host.Chain, entry json.RawMessage, templates []inventory.Template) (list string, notes []string) {
	uses := map[string]func(inventory.Template) bool{
		"portmap": func(t inventory.Template) bool {
			return anyPort(t.Spec, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
		},
		"bandwidth": func(t inventory.Template) bool {
			return t.Meta.Annotations["kubernetes.io/ingress-bandwidth"] != "" || t.Meta.Annotations["kubernetes.io/egress-bandwidth"] != ""
		},
	}
	plugins := []json.RawMessage{entry}
	for _, plugin := range chain.Chained {
		if used, known := uses[plugin.Type()]; known && !slices.ContainsFunc(templates, used) {
			notes = append(notes, "no workload uses the "+plugin.Type()+" plugin, so it leaves the CNI list; before one does, add it to ConfigMap "+listConfigMap)
			continue
		}
		notes = append(notes, "the CNI list keeps the "+plugin.Type()+" plugin, which Cilium does not install: new nodes must come with its program")
		plugins = append(plugins, kube.MustJSON(plugin))
	}
	text, _ := json.MarshalIndent(struct {
		Name       string            `json:"name"`
		CNIVersion string            `json:"cniVersion"`
		Plugins    []json.RawMessage `json:"plugins"`
	}{chain.Name, chain.CNIVersion, plugins}, "", "  ")
	return string(text), notes
}

func (t target) restartAgents() providers.Step {
	return providers.Step{
		Name: "restart-cilium-agents", Stage: providers.Promote,
		Summary: "Restart each Cilium agent once, in batches, while no pod is starting",
		Do: func(ctx context.Context) error {
			policies, err := t.Cluster.Typed.NetworkingV1().NetworkPolicies("").List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			if slices.ContainsFunc(policies.Items, func(p networkingv1.NetworkPolicy) bool {
				return slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
			}) {
				zerolog.Ctx(ctx).Warn().Msg("hold your rollouts now: egress policies drop traffic to a pod that starts while an agent restarts, for up to half a minute")
			}
			if err := t.Cluster.Roll(ctx, kube.System, agentSet, t.awaitQuiet); err != nil {
				return err
			}
			return kube.Each(ctx, t.Cluster.Nodes(), func(ctx context.Context, node *corev1.Node) error {
				masquerading := t.Plan.To.Masquerades(plan.IPv4) || t.Plan.To.Has(plan.IPv6) && t.Plan.To.Masquerades(plan.IPv6)
				return host.IgnoreNodeGone(t.expectAgent(ctx, node.Name, masquerading))
			})
		},
	}
}

// awaitQuiet holds a restart back. An agent that is down misses a new pod, and counts it as the outside
// world until it has caught up.
func (t target) awaitQuiet(ctx context.Context) error {
	// Each new pod would count as progress, so in a busy cluster only a deadline of its own ends this wait.
	deadline := time.Now().Add(t.Cluster.Patience)
	return t.Cluster.Until(ctx, func() (string, error) {
		var starting []string
		for _, pod := range t.Cluster.Pods() {
			if pods.Networked(pod) && pod.DeletionTimestamp == nil && !pods.Ready(pod) && !pods.Unschedulable(pod) &&
				time.Since(pod.CreationTimestamp.Time) < startingFor && !t.Plan.Waivers.Cover(podsStarting, pods.Workload(pod)) {
				starting = append(starting, pods.Workload(pod))
			}
		}
		pending := kube.Pending("%s to finish starting (--waive "+podsStarting+" goes on regardless)", slices.Compact(starting))
		if pending != "" && time.Now().After(deadline) {
			return "", kube.Timeout{Pending: pending, After: t.Cluster.Patience}
		}
		return pending, nil
	})
}

func (t target) handOver() providers.Step {
	return providers.Step{
		Name: "hand-over-cilium", Stage: providers.Promote,
		Summary: "Give the Helm release its final values, and restart Cilium's operator with them",
		Do: func(ctx context.Context) error {
			if err := t.deploy(ctx, alone); err != nil {
				return err
			}
			// The operator reads its settings only as it starts, and a change to them does not restart it.
			for _, pod := range t.Cluster.PodsIn(kube.System) {
				if pods.Workload(pod) != kube.System+"/"+operator {
					continue
				}
				if err := t.Cluster.DeletePods(ctx, []*corev1.Pod{pod}); err != nil {
					return err
				}
			}
			return t.Cluster.Until(ctx, func() (string, error) {
				if slices.ContainsFunc(t.Cluster.PodsIn(kube.System), func(pod *corev1.Pod) bool {
					return pods.Workload(pod) == kube.System+"/"+operator && pods.Ready(pod)
				}) {
					return "", nil
				}
				return "Cilium's operator to be Ready", nil
			})
		},
	}
}
