package flannel

import (
	"context"
	_ "embed"
	"strings"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
)

//go:embed keep_sources.sh
var keepSourcesScript string

func (f Flannel) sourcesKeeper() host.Keeper {
	return host.Keeper{Hosts: f.side.Hosts, Name: "sources"}
}

// KeepSources returns the step that keeps a Flannel in nftables mode from masquerading between the networks, or none.
// The node helpers' rules are in another table than Flannel's, and so cannot.
func (f Flannel) KeepSources() workflow.Steps {
	d, _ := f.details() // a runbook has none
	start := func(ctx context.Context) error {
		peers := strings.Join(f.side.Peer.In(plan.IPv4).Ranges(), ",")
		return f.sourcesKeeper().Start(ctx, host.Task{Image: d.NFTables, Script: keepSourcesScript, Args: []string{"keep", f.side.Own.Ranges()[0], peers}})
	}
	const summary = "Keep an nftables table on every node, so that source addresses survive between the networks"
	return workflow.If(d.NFTables != nil, workflow.NewStep("keep-sources", summary, start).
		UndoneBy("Delete the nftables table that keeps source addresses", f.deleteTables(d)).
		CheckedBy(f.sourcesKeeper().Present))
}

// cleanTables returns the step that deletes that table and Flannel's own, or none.
func (f Flannel) cleanTables() workflow.Steps {
	d, _ := f.details()
	return workflow.If(d.NFTables != nil, workflow.NewStep("clean-flannel-tables",
		"Delete Flannel's nftables tables, and the one that keeps source addresses, from every node",
		f.deleteTables(d, "flannel-ipv4", "flannel-ipv6")))
}

func (f Flannel) deleteTables(d details, others ...string) workflow.Action {
	return func(ctx context.Context) error {
		return f.sourcesKeeper().Stop(ctx,
			host.Task{Name: "delete-tables", Image: d.NFTables, Script: keepSourcesScript, Args: append([]string{"delete"}, others...)})
	}
}
