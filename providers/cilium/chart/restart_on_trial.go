package chart

import (
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

// RestartOnTrial returns the step that tests a release of another minor than the proven one, or none.
func RestartOnTrial(side providers.Side, retry workflow.Action) workflow.Steps {
	d, _ := stored.Read(side.Own) // a runbook has no details, and is for the default version
	return workflow.If(d.Version != "" && !IsProven(d.Version), agents.RestartOnTrial(side, retry))
}
