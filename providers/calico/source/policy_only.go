package source

import (
	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/calico/checks"
	"example.com/cni-migrate/providers/calico/detect"
	"example.com/cni-migrate/providers/calico/installer"
	"example.com/cni-migrate/providers/calico/internal/deployed"
)

// PolicyOnly is the Calico in Canal. It connects pods to their node and enforces policy, and leaves addresses and routes
// to Flannel. So it has no use for a node's address, and needs no pin.
type PolicyOnly struct{ Calico }

// NewPolicyOnly returns it as a part of a run's source.
func NewPolicyOnly(env *providers.Env) PolicyOnly { return PolicyOnly{New(env)} }

// RunsPolicyOnly reports whether the cluster has such a Calico.
func RunsPolicyOnly(inv *inventory.Inventory) bool {
	return detect.Installation{Calico: deployed.Workloads(inv)}.IsCanal()
}

// Detect fills in the plan's source but for its addresses and its tunnel. It returns the name of the CNI config.
func (PolicyOnly) Detect(in check.Input) (networkName string, err error) {
	return detect.PolicyOnly(in)
}

// Checks returns those that do not concern pools.
func (PolicyOnly) Checks() []check.Check { return checks.PolicyOnly() }

// Advice returns what the installer asks of the user.
func (p PolicyOnly) Advice() manual.Advice {
	return p.cleanupAdvice().With(installer.Of(p.side.Plan).Advice())
}

// PreMigrate readies Felix to run beside the new plugin.
func (p PolicyOnly) PreMigrate() workflow.Steps {
	return workflow.List(p.AddPlaceholderPool(), p.ClearTunnelMarks())
}

// PerNode waits for calico-node before a node comes back.
func (p PolicyOnly) PerNode(node string, back bool) providers.NodeSteps {
	return providers.NodeSteps{BeforeRelabel: workflow.If(back, p.side.AwaitAgent(node))}
}
