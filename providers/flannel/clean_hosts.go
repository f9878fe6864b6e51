package flannel

import (
	"context"
	_ "embed"
	"path"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
)

//go:embed clean_hosts.sh
var cleanHostsScript string

// cleanHosts returns the step that removes what flanneld leaves on the nodes.
func (f Flannel) cleanHosts() workflow.Step {
	return workflow.NewStep("clean-flannel-hosts", "Remove Flannel's rules, routes, links and files from every node",
		f.withDetails(func(ctx context.Context, d details) error {
			p, own := f.side.Plan, f.side.Own
			program := path.Join(p.BinDir, "flannel")
			if p.Installer == plan.Talos {
				program = "" // it is a part of the operating system
			}
			return f.side.Everywhere(ctx, host.Task{
				Name:   "clean-flannel",
				Script: cleanHostsScript,
				Args:   []string{p.ConfDir, own.ConfigFile, program, d.ListName, own.Ranges()[0], d.Tunnel, own.HostLink},
			})
		}))
}
