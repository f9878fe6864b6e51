// Package installer holds what is particular to each way of installing Calico, in one file for each.
// To add one, write a type that embeds plain, and put it in the list named all.
package installer

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/calico/internal/deployed"
)

// Installer is one way of installing Calico. No method touches the cluster: what they return does.
type Installer interface {
	Traits() Traits
	// Recognises reports whether Calico shows this installer's marks.
	Recognises(deployed.Calico) bool
	// Advice returns what the user must do themselves, apart from the pin and what cleanup stops for.
	Advice() manual.Advice
	// PinByHand returns the edit that pins a detection method in the installer's own configuration.
	PinByHand(p *plan.Plan, method string) manual.Note
	// PinLasts reports whether the pin that a run makes survives when the installer applies Calico again.
	PinLasts(deployed.Calico, *plan.Plan) bool
	// Pin makes or reverts the pin in the outermost object that the API shows, and in each below it that would not follow.
	Pin(context.Context, PinChange) error
	// Cleanup returns the installer's share in removing Calico.
	Cleanup(host.Hosts) Cleanup
	// Forget removes the installer's record that it has installed Calico, if there is one.
	Forget(context.Context, *kube.Cluster) error
}

// all is in the order of the runbook.
var all = []Installer{manifests{}, operator{}, kops{}, kubespray{}, k0s{}, rke2{}, microK8s{}, rke2WithCanal{}}

// Traits are the facts about an installer that hold in any cluster.
type Traits struct {
	Name plan.Installer
	// Precedence decides between installers that both recognise Calico. The outer one has the higher: RKE2 runs the
	// operator, and all apply manifests.
	Precedence int
	// RunsOperator is true if the Tigera operator manages Calico.
	RunsOperator bool
	// MakesPools is true if the installer creates the IPPools itself, and calico-node does not.
	MakesPools bool
	// OnlyFor is the one source that it installs, if another entry of the same name installs the others.
	OnlyFor string
	// HasChart is true if users can also install it as a Helm release.
	HasChart bool
	// MarksAsManager is true if the installer's own marks on objects look like those of an unknown manager.
	MarksAsManager bool
	// PinnedIn names the objects that Pin edits, and ReappliedBy what undoes an edit to the objects that it renders.
	PinnedIn, ReappliedBy string
	// Reads are the custom resources that a plan needs on its account.
	Reads []schema.GroupResource
	// Charts are its Helm charts that hold nothing but Calico.
	Charts []string
	// Checks are the hazards that are particular to it.
	Checks []check.Check
}

// Cleanup is an installer's share in removing Calico.
type Cleanup struct {
	// Before are the requests that come before Calico stops, and After those that come once the nodes are clean.
	Before, After []Request
	// Releases are the owners whose Helm releases may have installed Calico.
	Releases []plan.Owner
	// Objects are deleted along with Calico's own.
	Objects []kube.Query
}

// Recognise returns the installer that put Calico in the cluster.
func Recognise(found deployed.Calico) Installer {
	candidates := slices.DeleteFunc(slices.Clone(all), func(i Installer) bool { return !i.Recognises(found) })
	return slices.MaxFunc(candidates, func(a, b Installer) int { return a.Traits().Precedence - b.Traits().Precedence })
}

// Of returns a plan's installer, under the GitOps tools that apply it. A plan that names none gets the defaults.
func Of(p *plan.Plan) Installer {
	var chosen Installer = plain{}
	for _, i := range all {
		if traits := i.Traits(); traits.Name == p.Installer && (traits.OnlyFor == "" || traits.OnlyFor == p.From.Plugin) {
			chosen = i
		}
	}
	if owners := p.GitOps(); len(owners) > 0 {
		return gitOps{chosen, owners}
	}
	return chosen
}

// Setups returns the setups that the runbook has a section for.
func Setups() []providers.Setup {
	var setups []providers.Setup
	for _, i := range all {
		traits := i.Traits()
		if traits.OnlyFor == "" {
			setups = append(setups, providers.Setup{Installer: traits.Name})
		}
		if traits.HasChart {
			setups = append(setups, setupUnder(traits.Name, plan.Helm))
		}
	}
	return append(setups, gitOpsSetups()...)
}

func setupUnder(name plan.Installer, tool plan.Tool) providers.Setup {
	return providers.Setup{Installer: name, Owners: []plan.Owner{{Tool: tool, Name: "NAME"}}}
}

// Reads reports whether a custom resource is one of an installer or of a GitOps tool.
func Reads(resource schema.GroupResource) bool {
	return owner.Reads(resource) ||
		slices.ContainsFunc(all, func(i Installer) bool { return slices.Contains(i.Traits().Reads, resource) })
}

// Checks returns the checks of all installers.
func Checks() []check.Check {
	var checks []check.Check
	for _, i := range all {
		checks = append(checks, i.Traits().Checks...)
	}
	return checks
}

// Charts returns the Helm charts that hold nothing but Calico.
func Charts() []string {
	var charts []string
	for _, i := range all {
		charts = append(charts, i.Traits().Charts...)
	}
	return charts
}

// Forget removes every installer's record of Calico, since one may have taken over from another.
func Forget(ctx context.Context, cluster *kube.Cluster) error {
	for _, i := range all {
		if err := i.Forget(ctx, cluster); err != nil {
			return err
		}
	}
	return nil
}

// ReappliedBy says what applies Calico again, and so undoes an edit to what it rendered.
func ReappliedBy(p *plan.Plan) string {
	if len(p.Owners) > 0 && p.Owners[len(p.Owners)-1].Tool == plan.Helm {
		return "a Helm upgrade"
	}
	return Of(p).Traits().ReappliedBy
}

// Sources returns the objects that Calico is declared in, where a tool that applies them leaves its marks.
func Sources(found deployed.Calico) []metav1.Object {
	objects := []metav1.Object{found.DaemonSet}
	if found.Declared != nil {
		objects = append(objects, found.Declared)
	}
	if found.Operator != nil {
		objects = append(objects, found.Operator)
	}
	if found.K0s != nil {
		objects = append(objects, found.K0s)
	}
	if config := rke2Config(found); config != nil {
		objects = append(objects, config)
	}
	return objects
}

// Owners returns the tools that apply Calico, outermost first.
func Owners(found deployed.Calico) []plan.Owner {
	return slices.DeleteFunc(owner.Of(found.Inventory, Sources(found)...), isRKE2Release)
}
