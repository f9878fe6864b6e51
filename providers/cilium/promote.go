package cilium

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers"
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
				ObjectMeta: metav1.ObjectMeta{Namespace: kube.System, Name: listConfigMap, Labels: partOfCilium},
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
		"portmap": func(t inventory.Template) bool { return pods.HasHostPort(t.Spec) },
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
			return t.restart(ctx, t.Own.Masquerades(plan.IPv4) || t.Own.Has(plan.IPv6) && t.Own.Masquerades(plan.IPv6))
		},
	}
}

func (t target) handOver() providers.Step {
	return providers.Step{
		Name: "hand-over-cilium", Stage: providers.Promote,
		Summary: "Give the Helm release its final values, and restart Cilium's operator with them",
		Do: func(ctx context.Context) error {
			if err := t.deploy(ctx, alone); err != nil {
				return err
			}
			return t.restartOperator(ctx)
		},
	}
}
