// Package manual is the table of steps as text, for all that explains the procedure to people.
package manual

import "example.com/cni-migrate/internal/check"

// Step is one line of a procedure.
type Step struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

// Procedure is all that the engine does on one path.
type Procedure struct {
	From, To                          string
	Start, PerNode, Cleanup, Rollback []Step
	Checks                            []check.Check
	// RunDiagram and NodeDiagram are the state machines, in Mermaid.
	RunDiagram, NodeDiagram string
}
