package migrate

import (
	"github.com/looplab/fsm"

	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/state"
)

// Describe returns the procedure for a path, as the engine would run it. It needs no cluster.
func Describe(known []providers.Provider, from, to string, mode plan.Switch) (manual.Procedure, error) {
	p := &plan.Plan{From: plan.Network{Plugin: from}, To: plan.Network{Plugin: to}, Switch: mode}
	path, err := newPath(known, nil, p)
	if err != nil {
		return manual.Procedure{}, err
	}
	r := &run{path: path}
	procedure := manual.Procedure{
		From: from, To: to, Checks: path.checks(),
		Start:    lines(r.migrateTable()),
		Cleanup:  lines(r.cleanupTable()),
		Rollback: lines(r.rollbackTable(func(string) bool { return true })),
	}
	for _, step := range (&move{run: r}).table() {
		procedure.PerNode = append(procedure.PerNode, manual.Step{Name: step.name, Summary: step.summary})
	}
	if procedure.RunDiagram, err = fsm.VisualizeForMermaidWithGraphType(newMachine(runEvents(), string(state.NotStarted)).FSM, fsm.FlowChart); err != nil {
		return procedure, err
	}
	procedure.NodeDiagram, err = fsm.VisualizeForMermaidWithGraphType(newMachine(nodeEvents(), nodePending).FSM, fsm.FlowChart)
	return procedure, err
}

func lines(table []stage) []manual.Step {
	var steps []manual.Step
	for _, step := range flatten(table) {
		steps = append(steps, manual.Step{Name: step.Name, Summary: step.Summary})
	}
	return steps
}
