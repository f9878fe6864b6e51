// Package flannel is Flannel, installed from its manifest or by Talos, as the plugin that a cluster leaves.
package flannel

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
)

// Flannel is the plugin that the cluster leaves.
type Flannel struct{ side providers.Side }

var _ providers.Source = Flannel{}

// New returns Flannel as the source of a run.
func New(env *providers.Env) Flannel { return Flannel{env.Old()} }

// Setups returns the ways of installing Flannel that are supported.
func Setups() []providers.Setup {
	return []providers.Setup{{Installer: plan.Manifests}, {Installer: plan.Talos}}
}

// PreMigrate returns no steps unless Flannel uses nftables.
func (f Flannel) PreMigrate() workflow.Steps { return f.KeepSources() }

// PerNode returns no steps.
func (Flannel) PerNode(string, bool) providers.NodeSteps { return providers.NodeSteps{} }

// Cleanup removes Flannel.
func (f Flannel) Cleanup() workflow.Steps {
	return workflow.List(f.awaitTalos(), f.stop(), Routing{f}.Cleanup())
}

// Detect fills in the plan's old network.
func (Flannel) Detect(in check.Input) error { return fillPlan(in) }

// Agents names the DaemonSet that runs flanneld. The name is empty before Detect.
func (f Flannel) Agents() types.NamespacedName {
	d, _ := f.details()
	return types.NamespacedName{Namespace: d.Namespace, Name: d.DaemonSet}
}

// Reads reports whether the plan needs a custom resource. Flannel has none, but GitOps tools do.
func (Flannel) Reads(resource schema.GroupResource) bool { return owner.Reads(resource) }

// Checks returns the hazards of leaving Flannel.
func (Flannel) Checks() []check.Check { return checks() }

// Advice returns what the user must do about Flannel before and after the run.
func (f Flannel) Advice() manual.Advice {
	advice := manual.Advice{
		Before: []manual.Note{{Text: "Read each NetworkPolicy that the plan lists as dormant. " +
			"It takes effect as soon as the pods that it selects have moved."}},
		After: []manual.Note{{Text: "Take Flannel out of whatever automation installed it."}},
	}
	if f.side.Plan.Installer == plan.Talos {
		advice.During, advice.After = []manual.Note{stopTalos}, nil
	}
	return advice
}
