// Package source is Cilium as the plugin that a cluster leaves. It must be a Helm release.
package source

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/ciliumapi"
	"example.com/cni-migrate/providers/cilium/internal/stored"
	"example.com/cni-migrate/providers/cilium/policy"
	"example.com/cni-migrate/providers/cilium/shadow"
)

// Cilium is the plugin that the cluster leaves.
type Cilium struct{ side providers.Side }

var _ providers.Source = Cilium{}

// New returns Cilium as the source of a run.
func New(env *providers.Env) Cilium { return Cilium{env.Old()} }

// Setups returns the ways of installing Cilium that are supported.
func Setups() []providers.Setup { return []providers.Setup{{Installer: plan.Chart}} }

// PreMigrate readies Cilium to run alongside the new plugin, which must be installed between the two steps.
func (c Cilium) PreMigrate() workflow.Steps { return workflow.List(c.MakeRoom(), c.StopMasquerading()) }

// PerNode checks a node's agent before a rollback returns the node to it.
func (c Cilium) PerNode(node string, back bool) providers.NodeSteps {
	return providers.NodeSteps{BeforeRelabel: workflow.If(back, agents.Check(c.side, node, false))}
}

// Cleanup removes Cilium.
func (c Cilium) Cleanup() workflow.Steps { return workflow.List(c.Stop(), c.Erase()) }

// Detect fills in the plan's old network.
func (Cilium) Detect(in check.Input) error { return detect(in) }

// Agents names the agents' DaemonSet.
func (Cilium) Agents() types.NamespacedName {
	return types.NamespacedName{Namespace: kube.System, Name: agents.DaemonSet}
}

// Reads reports whether the plan needs a custom resource: those that users write for Cilium, and those of GitOps tools.
func (Cilium) Reads(resource schema.GroupResource) bool {
	return ciliumapi.IsUserManaged(resource) || owner.Reads(resource)
}

// Checks returns the hazards of leaving Cilium.
func (Cilium) Checks() []check.Check { return checks() }

// Advice returns what the user must do about Cilium before and after the run.
func (Cilium) Advice() manual.Advice {
	return manual.Advice{
		Before: []manual.Note{
			{Text: "Until cleanup, avoid a Helm upgrade of Cilium: it would undo the run's values, which stops the run."},
			{Text: "Keep the command running until every node has moved, or pass --image: " +
				"Cilium's policy knows each new pod only through the bridge."},
		},
		After: []manual.Note{{Text: "Take Cilium out of whatever automation installed it, " +
			"and stop giving new nodes the taint node.cilium.io/agent-not-ready."}},
	}
}

// Policies returns what reads the network policies that Cilium enforces.
func (c Cilium) Policies() policy.Source { return policy.NewSource(c.side) }

// CompareIdentities returns the step that checks the bridge's identities against an agent's. It needs the trial's probes.
func (c Cilium) CompareIdentities() workflow.Step { return agents.CompareIdentities(c.side) }

// RestartOnTrial returns the step that tests a release which the lab has not, or none. retry repeats the trial's tests.
func (c Cilium) RestartOnTrial(retry workflow.Action) workflow.Steps {
	return chart.RestartOnTrial(c.side, retry)
}

// Bridge returns the controller that makes Cilium's pods and the peer's known to each other.
func (c Cilium) Bridge(peer shadow.Peer) shadow.Controller {
	return shadow.Controller{
		Cluster: c.side.Cluster,
		Deriver: func() (shadow.Deriver, error) { return stored.Deriver(c.side.Own) },
		Peer:    peer,
	}
}

// Runs reports whether the cluster has Cilium's agents.
func Runs(inv *inventory.Inventory) bool {
	return slices.ContainsFunc(inv.DaemonSets, func(set *appsv1.DaemonSet) bool { return set.Name == agents.DaemonSet })
}
