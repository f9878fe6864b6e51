package flannel

import (
	"context"

	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
)

var stopTalos = manual.Note{
	Text: "Set this in the machine configuration of every control plane node, so that Talos does not create Flannel again. " +
		"It needs no reboot.",
	Code: "cluster:\n  network:\n    cni:\n      name: none",
}

// awaitTalos returns the step that pauses cleanup until the user says that Talos no longer installs Flannel, or none.
func (f Flannel) awaitTalos() workflow.Steps {
	const name = "await-talos"
	return workflow.If(f.side.Plan.Installer == plan.Talos,
		workflow.NewStep(name, "Stop until Talos no longer installs Flannel", func(context.Context) error {
			if f.side.Answered == name {
				return nil
			}
			return workflow.ActionNeeded{Note: stopTalos}
		}))
}
