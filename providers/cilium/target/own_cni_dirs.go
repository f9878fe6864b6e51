package target

import (
	"context"
	_ "embed"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

// savedOwners is the file in which a node remembers who owned its directories.
const savedOwners = "/var/lib/" + mark.Name + "-owners"

//go:embed own_cni_dirs.sh
var ownCNIDirsScript string

// OwnCNIDirs returns the step that gives the CNI directories to root, where they are or may become another user's.
// Cilium's init containers drop the capability to write to anyone else's.
func (c Cilium) OwnCNIDirs() workflow.Steps {
	p := c.side.Plan
	d, _ := stored.Read(c.side.Own) // a runbook has no details
	everywhere := func(verb string) workflow.Action {
		return func(ctx context.Context) error {
			return c.side.Everywhere(ctx, host.Task{Name: "own-cni-dirs", Script: ownCNIDirsScript,
				Args: []string{verb, savedOwners, p.BinDir, p.ConfDir}})
		}
	}
	// It is repeated since a playbook gives them away again, also on a node that it adds.
	return workflow.If((d.ForeignDirs || p.Installer == plan.Kubespray) && !d.Privileged,
		workflow.NewStep("own-cni-dirs", "Make root the owner of each node's CNI directories", everywhere("take")).
			UndoneBy("Give the CNI directories back to their owners", everywhere("return")).
			InEveryCommand())
}

func foreignDirs(in check.Input) []check.Violation {
	return in.HostsWhere(func(facts host.Facts) bool { return !facts.RootOwnsDirs })
}
