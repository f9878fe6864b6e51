package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/calico/internal/deployed"
	"example.com/cni-migrate/providers/calico/internal/nodeip"
)

const (
	rke2Chart    = "rke2-calico"
	rke2CRDChart = "rke2-calico-crd"
)

var (
	helmCharts       = schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"}
	helmChartConfigs = helmCharts.GroupVersion().WithResource("helmchartconfigs")
)

// rke2 is Calico as RKE2 installs it: a HelmChart that runs the Tigera operator.
type rke2 struct{ plain }

func (rke2) Traits() Traits {
	return Traits{
		Name: plan.RKE2, Precedence: 60, RunsOperator: true, MarksAsManager: true,
		PinnedIn: "the Installation and the HelmChartConfig", ReappliedBy: "a server that applies its own HelmChartConfig",
		Reads:  []schema.GroupResource{helmCharts.GroupResource(), helmChartConfigs.GroupResource()},
		Charts: []string{rke2Chart, rke2CRDChart},
	}
}

func (rke2) Recognises(found deployed.Calico) bool {
	released := found.Declared != nil && found.Declared.Annotations["meta.helm.sh/release-name"] == rke2Chart
	if released || rke2Object(found, helmCharts, rke2Chart) != nil {
		return true
	}
	// Saved files may lack the HelmCharts, and then the nodes tell.
	unsaved := found.Files != nil && len(found.Custom[helmCharts.GroupResource()]) == 0
	return unsaved && operator{}.Recognises(found) && slices.ContainsFunc(found.Nodes, isRKE2)
}

func isRKE2(node *corev1.Node) bool {
	return strings.Contains(node.Status.NodeInfo.KubeletVersion, "+rke2") || node.Annotations["rke2.io/node-args"] != ""
}

// isRKE2Release reports whether the owner is the Helm release by which RKE2 itself installs Calico.
func isRKE2Release(o plan.Owner) bool {
	return o.Tool == plan.Helm && (o.Name == rke2Chart || o.Name == rke2Canal)
}

func rke2Object(found deployed.Calico, resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	return inventory.Find(found.Custom[resource.GroupResource()], kube.System, name)
}

func rke2Config(found deployed.Calico) *unstructured.Unstructured {
	return rke2Object(found, helmChartConfigs, rke2Chart)
}

// suppliedByFile reports whether RKE2 applies the object from its servers' manifests directory.
func suppliedByFile(object *unstructured.Unstructured) bool {
	return object != nil && strings.HasSuffix(object.GetAnnotations()["objectset.rio.cattle.io/owner-gvk"], "Kind=Addon")
}

func (rke2) Advice() manual.Advice {
	return manual.Advice{Before: []manual.Note{{
		Text: "Leave the setting \"cni\" as it is on every server until cleanup asks: " +
			"the first to restart with another value uninstalls the old plugin from all nodes.",
	}}}
}

func (rke2) PinByHand(_ *plan.Plan, method string) manual.Note {
	return manual.Note{Text: "in valuesContent of HelmChartConfig " + rke2Chart, Code: pinAsValues(method)}
}

func (rke2) PinLasts(found deployed.Calico, _ *plan.Plan) bool {
	return !suppliedByFile(rke2Config(found))
}

// Pin edits the Installation before the HelmChartConfig, and reverts them in the opposite order. Otherwise Helm would
// add our method beside the operator's default, and the operator takes only one.
func (rke2) Pin(ctx context.Context, change PinChange) error {
	edits := []func(context.Context, PinChange) error{operator{}.Pin, pinChartConfig}
	if !change.Pinning {
		slices.Reverse(edits)
	}
	for _, edit := range edits {
		if err := edit(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

// pinChartConfig makes the pin outlast RKE2's next Helm upgrade. The values may hold credentials, so
// their old text stays on the object itself, and not in the record.
func pinChartConfig(ctx context.Context, c PinChange) error {
	query := kube.Query{Resource: helmChartConfigs, Namespace: kube.System, Name: rke2Chart}
	ours := query
	ours.Labels = mark.Labels("pin")
	if !c.Pinning {
		if err := c.Cluster.Remove(ctx, ours); err != nil {
			return err
		}
	}
	exists := false
	err := c.Cluster.Edit(ctx, query, func(object *unstructured.Unstructured) ([]byte, error) {
		exists = true
		values, _, _ := unstructured.NestedString(object.Object, "spec", "valuesContent")
		original, edited := object.GetAnnotations()[mark.Unpinned]
		if edited == c.Pinning || suppliedByFile(object) {
			return nil, nil
		}
		var patch struct {
			Metadata kube.MetaPatch `json:"metadata"`
			Spec     kube.Edits     `json:"spec,omitempty"`
		}
		if c.Pinning {
			pinned, err := withPin(values, c.Details.Pins())
			patch.Metadata.Annotations = kube.Edits{mark.Unpinned: &values}
			patch.Spec = kube.Edits{"valuesContent": &pinned}
			return kube.MustJSON(patch), err
		}
		patch.Metadata.Annotations = kube.Edits{mark.Unpinned: nil}
		if pinned, _ := withPin(original, c.Details.Pins()); pinned == values {
			patch.Spec = kube.Edits{"valuesContent": &original}
		} else {
			zerolog.Ctx(ctx).Warn().Msgf("someone has edited HelmChartConfig %s meanwhile, so the address pin stays in its values",
				rke2Chart)
		}
		return kube.MustJSON(patch), nil
	})
	if err != nil || exists || !c.Pinning {
		return err
	}
	values, err := withPin("", c.Details.Pins())
	config := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"valuesContent": values}}}
	config.SetGroupVersionKind(helmChartConfigs.GroupVersion().WithKind("HelmChartConfig"))
	config.SetNamespace(kube.System)
	config.SetName(rke2Chart)
	config.SetLabels(ours.Labels)
	config.SetAnnotations(map[string]string{mark.Unpinned: ""})
	return errors.Join(err, c.Cluster.Apply(ctx, helmChartConfigs, config))
}

func withPin(text string, pins []nodeip.FamilyPin) (string, error) {
	values := helm.Values{}
	// The parser's own message might quote a credential.
	if yaml.Unmarshal([]byte(text), &values) != nil {
		return "", fmt.Errorf("the values of HelmChartConfig %s are not YAML; fix them", rke2Chart)
	}
	values = values.Clone()
	for _, p := range pins {
		var method map[string]any
		if err := yaml.Unmarshal([]byte(nodeip.YAML(p.Method)), &method); err != nil {
			return "", err
		}
		values.Set("installation.calicoNetwork."+p.InstallationField, method)
	}
	return values.YAML(nil)
}

func (rke2) Cleanup(hosts host.Hosts) Cleanup {
	return rke2Cleanup(hosts.Cluster, rke2Chart, rke2CRDChart)
}

// rke2Cleanup asks the user to disable the chart. RKE2 is kept from uninstalling the chart withCRDs, which may be the same one,
// since that holds Kubernetes' own policy CRDs too.
func rke2Cleanup(cluster *kube.Cluster, chart, withCRDs string) Cleanup {
	named := func(name string) kube.Query {
		return kube.Query{Resource: helmCharts, Namespace: kube.System, Name: name}
	}
	keepCRDs := func(ctx context.Context, cluster *kube.Cluster) error {
		return cluster.Edit(ctx, named(withCRDs), func(*unstructured.Unstructured) ([]byte, error) {
			return kube.MetaPatch{Annotations: kube.Edits{"helmcharts.helm.cattle.io/unmanaged": new("true")}}.JSON(), nil
		})
	}
	request := stopInstalling(plan.RKE2, manual.Note{
		Text: "Set this in /etc/rancher/rke2/config.yaml on all servers, or in Rancher's cluster object, " +
			"and only then restart them one by one.",
		Code: "cni: none",
	})
	cleanup := Cleanup{
		Before:  []Request{request.safeguardedBy(cluster, keepCRDs).provedByAbsenceOf(remaining(cluster, named(chart)))},
		Objects: kube.Named(helmChartConfigs, kube.System, chart),
	}
	for _, name := range slices.Compact([]string{chart, withCRDs}) {
		cleanup.Releases = append(cleanup.Releases, plan.Owner{Tool: plan.Helm, Namespace: kube.System, Name: name})
	}
	return cleanup
}
