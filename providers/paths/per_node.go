package paths

import (
	"example.com/cni-migrate/migrate/features/bgp"
	"example.com/cni-migrate/migrate/steps"
	"example.com/cni-migrate/migrate/walk"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
)

// perNode holds what the steps of one node's move are made from.
type perNode struct {
	source, target providers.Steps
	checkpoints    *steps.Checkpoints
	helpers        steps.Helpers
	pods           steps.Pods
	probes         *steps.Probes
	sessions       *bgp.Handover
}

// steps moves one node, on any path and in either direction.
func (p perNode) steps(node *walk.Node, back bool) workflow.Steps {
	move := steps.NewNodeMove(node, back, p.helpers, p.pods, p.probes)
	source, target := p.source.PerNode(node.Name, back), p.target.PerNode(node.Name, back)
	withBGP := p.helpers.Record.Plan.BGP
	return workflow.List(
		p.checkpoints.Step(node, back),
		source.BeforeCordon, target.BeforeCordon,
		workflow.If(!withBGP, move.Cordon().Needing(move.StartProbeEarly)),
		workflow.If(withBGP, move.Cordon()),
		source.BeforeDrain, target.BeforeDrain,
		move.Drain(),
		source.BeforeRelabel, target.BeforeRelabel,
		workflow.If(!withBGP, move.Relabel()),
		workflow.If(withBGP, move.Relabel(bgp.Taint()), move.Clear(), p.sessions.HandOver(node, back)),
		move.Recreate(),
		move.Verify(),
		workflow.If(p.helpers.Record.Plan.Handover != nil, move.InPlace()),
		move.Uncordon(),
	)
}
