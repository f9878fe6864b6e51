package migrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/report"
	"example.com/cni-migrate/state"
)

// Report gathers what the cluster's record and this machine's journal say of the last run. It makes no write.
func (e *Engine) Report(ctx context.Context) (report.Run, error) {
	snapshot, err := e.Store.Load(ctx)
	if err != nil {
		return report.Run{}, err
	} else if snapshot.Record == nil {
		return report.Run{}, errNoRun()
	}
	record := snapshot.Record
	r, err := e.newRun(record, Pace{})
	if err != nil {
		return report.Run{}, err
	}
	status, err := e.Status(ctx)
	if err != nil {
		return report.Run{}, err
	}
	result := report.Run{
		Title: "Migration from " + r.Plan.From.Plugin + " to " + r.Plan.To.Plugin, Phase: string(record.Phase), Error: record.Error,
		Waivers: r.Plan.Waivers, Steps: r.stepsBegun(), Resting: []string{nodePending, nodeMigrated, nodeRolledBack, nodeFailed},
		Facts: slices.Concat([]manual.Fact{{Name: "Cluster", Value: e.Cluster.Server()}, {Name: "Run", Value: record.Run},
			{Name: "Started", Value: record.StartedAt.Format(time.DateTime)}, {Name: "Last change", Value: record.UpdatedAt.Format(time.DateTime)}},
			r.proposal("", nil).Facts()),
	}
	for _, node := range status.Nodes {
		result.Nodes = append(result.Nodes, report.Node{Name: node.Name, State: node.State})
	}
	result.Journal, err = e.Store.Journal(record)
	return result, err
}

func (r *run) stepsBegun() (steps []report.Step) {
	last := r.cleanupTable()
	if r.record.Goal == state.RolledBack {
		last = r.rollbackTable(r.begun)
	}
	for _, step := range lines(slices.Concat(r.migrateTable(), []stage{{steps: r.returnNodesTable()}}, last)) {
		if r.begun(step.Name) {
			steps = append(steps, report.Step{Step: step, Progress: string(r.record.Steps[step.Name])})
		}
	}
	return steps
}

// remember keeps something for the report. A file that cannot be written stops the run at its next checkpoint.
func (r *run) remember(ctx context.Context, entry journal.Entry) {
	if err := r.Store.Note(r.record, entry); err != nil {
		zerolog.Ctx(ctx).Warn().Msgf("the report will lack this: %s", err)
	}
}

// abridged keeps the journal small, since every command reads it whole.
func abridged(findings []check.Finding) []check.Finding {
	const most = 100
	findings = slices.Clone(findings)
	for i, finding := range findings {
		if more := len(finding.Objects) - most; more > 0 {
			findings[i].Objects = append(finding.Objects[:most:most], fmt.Sprintf("and %d more", more))
		}
	}
	return findings
}
