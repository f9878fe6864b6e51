package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/probe"
	"example.com/cni-migrate/internal/report"
	"example.com/cni-migrate/migrate"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/runbooks"
	"example.com/cni-migrate/state"
)

type command struct {
	name, usage, description string
	flags, examples          []string
	run                      func(context.Context, session) error
}

// session is one command's options and terminal.
type session struct {
	options
	terminal
	log *logStream
}

func commands() []command {
	return []command{{
		name: "plan", usage: "say what was found, what blocks and what start would do", flags: slices.Concat([]string{"filename", "inspect-nodes"}, requestFlags), run: connected(runPlan),
		examples:    []string{"migrate plan --inspect-nodes", "migrate plan --max-unavailable 10%", "migrate plan -f saved-cluster/"},
		description: "Makes no write, unless it inspects the nodes. With -f it needs no cluster. Exits with 3 if anything blocks.",
	}, {
		name: "start", usage: "check, prepare and move every node", flags: requestFlags, run: connected(runStart),
		examples: []string{"migrate start --from calico --to cilium", "migrate start --values cilium.yaml --stop-after 1", "migrate start --max-unavailable 10% --soak 2m --gate ./healthy.sh",
			"migrate start --from cilium --to calico --manifest calico.yaml", "migrate start --from flannel --to cilium"},
		description: "Ends in the phase migrated. The old plugin still runs then, so the way back is open.",
	}, {
		name: "status", usage: "say where the run stands, and what to do next", flags: []string{"watch"}, run: connected(runStatus),
		examples: []string{"migrate status --watch", "migrate status -o json"},
	}, {
		name: "pause", usage: "stop the run at its next safe point, from any machine", run: connected(runPause),
		examples: []string{"migrate pause"},
	}, {
		name: "resume", usage: "go on after a pause, a failure or a kill", flags: forwardFlags, run: connected(runResume),
		examples:    []string{"migrate resume", "migrate resume --max-unavailable 20% --nodes pool=web"},
		description: "Needs none of start's flags but --gate, and never asks. It finishes a rollback or a cleanup too.",
	}, {
		name: "rollback", usage: "undo everything, or the named nodes", flags: slices.Concat([]string{"node"}, paceFlags), run: connected(runRollback),
		examples:    []string{"migrate rollback", "migrate rollback --node worker-7 --image registry.example/cni-migrate:1"},
		description: "Works from any point before cleanup. With --node, the run is left paused.",
	}, {
		name: "cleanup", usage: "promote the new plugin and remove the old one", flags: []string{"dry-run", "export", "waive"}, run: connected(runCleanup),
		examples:    []string{"migrate cleanup --dry-run", "migrate cleanup > values.yaml"},
		description: "The point of no return. Prints the Helm values or the manifest to keep on stdout, and does so again when repeated.",
	}, {
		name: "verify", usage: "prove the network with real traffic", flags: []string{"node"}, run: connected(runVerify),
		examples: []string{"migrate verify --node worker-7"},
	}, {
		name: "translate", usage: "print the old plugin's policies as the new one's", run: connected(runTranslate),
		examples:    []string{"migrate translate -f policies/ > cilium-policies.yaml", "migrate translate --explain shop/web shop/db tcp/5432"},
		flags:       []string{"filename", "explain", "from", "to", "waive", "chart", "chart-version", "values", "set"},
		description: "Prints YAML on stdout, and says of each rule on stderr how well it is carried over. Prints no YAML if any rule is refused (exit 3) or invalid (exit 2).",
	}, {
		name: "runbook", usage: "print this cluster's runbook as Markdown", flags: slices.Concat([]string{"filename", "installer"}, requestFlags), run: runRunbook,
		examples: []string{"migrate runbook > runbook.md", "migrate runbook --installer kops"},
	}, {
		name: "report", usage: "print the last run as one HTML page, for the change ticket", run: connected(runReport),
		examples:    []string{"migrate report > report.html"},
		description: "Times and results come from the state file, so run it where the migration ran.",
	}, {
		name: "version", usage: "say which build this is", run: runVersion,
		examples: []string{"migrate version -o json"},
	}, {
		name: "bridge", usage: "keep policy enforced across both networks, until stopped",
		examples: []string{"migrate bridge"},
		run:      connected(func(ctx context.Context, _ session, engine *migrate.Engine) error { return engine.Bridge(ctx) }),
	}}
}

func connected(run func(context.Context, session, *migrate.Engine) error) func(context.Context, session) error {
	return func(ctx context.Context, s session) error {
		if s.request.Files != nil {
			s.request.Files.Stdin = s.in
			return run(ctx, s, &migrate.Engine{Providers: knownProviders()})
		}
		// The cache of a large cluster is most of the heap, and by default as much again would be garbage.
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(25)
		}
		cluster, err := kube.Connect(ctx, s.kubeconfig, s.context, s.timeout)
		if err != nil {
			return err
		}
		return run(ctx, s, &migrate.Engine{
			Cluster: cluster, Store: state.NewStore(cluster, s.state), Providers: knownProviders(), LeaseDuration: s.leaseDuration,
			Driving: s.showProgress,
			Confirm: func(proposal migrate.Proposal) error {
				s.tell(ctx, func(w io.Writer) { writeProposal(w, proposal, cluster.Server()) })
				return s.ask(ctx, s.yes)
			},
		})
	}
}

func runPlan(ctx context.Context, s session, engine *migrate.Engine) error {
	proposal, err := engine.Plan(ctx, s.request)
	if err != nil {
		return err
	}
	refusal, verdict := proposal.Refusal(), "Nothing blocks. Next: "
	if proposal.Next = s.repeat("start", proposal.PodCIDRs); refusal != nil {
		proposal.Next, verdict = s.repeat("plan", nil), "Mend or waive what blocks. Next: "
	} else if s.request.Files != nil {
		verdict = "Nothing in these files blocks. Next, against the cluster: "
	}
	s.print(proposal, func() {
		if s.request.Files != nil {
			writeProposal(s.out, proposal, "saved in "+s.request.Files.String())
		} else {
			writeProposal(s.out, proposal, engine.Cluster.Server())
		}
		writeLines(s.out, verdict+s.typed(proposal.Next))
	})
	return refusal
}

func runStart(ctx context.Context, s session, engine *migrate.Engine) error {
	return s.conclude(ctx, engine, engine.Start(ctx, s.request))
}

func runResume(ctx context.Context, s session, engine *migrate.Engine) error {
	return s.conclude(ctx, engine, engine.Resume(ctx, s.request.Pace))
}

func runRollback(ctx context.Context, s session, engine *migrate.Engine) error {
	return s.conclude(ctx, engine, engine.Rollback(ctx, s.nodes, s.request.Pace))
}

func runPause(ctx context.Context, s session, engine *migrate.Engine) error {
	if err := engine.Pause(ctx); err != nil {
		return err
	}
	return runStatus(ctx, s, engine)
}

func runCleanup(ctx context.Context, s session, engine *migrate.Engine) error {
	if !s.dryRun {
		return s.conclude(ctx, engine, engine.Cleanup(ctx, s.export, s.request.Pace))
	}
	proposal, err := engine.PlanCleanup(ctx, s.request.Pace)
	if err == nil {
		s.print(proposal, func() {
			writeProposal(s.out, proposal, engine.Cluster.Server())
			writeLines(s.out, proposal.Deletes...)
		})
	}
	return err
}

// conclude prints where a command has left the run. Once that is complete, stdout holds only the values
// to keep, so that it can go straight to a file.
func (s session) conclude(ctx context.Context, engine *migrate.Engine, err error) error {
	if action, needed := errors.AsType[providers.ActionNeeded](err); needed {
		s.tell(ctx, func(w io.Writer) {
			writeLines(w, append(noteLines("A change is needed that only you can make", []manual.Note{action.Note}), "")...)
		})
	}
	if err != nil {
		return err
	}
	var result struct {
		migrate.Status
		Values string `json:"values,omitempty"`
	}
	if result.Status, err = engine.Status(ctx); err != nil {
		return err
	}
	if result.Values, err = engine.Handover(ctx); err != nil {
		return err
	}
	s.print(result, func() {
		if result.Values == "" {
			s.writeStatus(s.out, result.Status)
			return
		}
		s.tell(ctx, func(w io.Writer) { s.writeStatus(w, result.Status) })
		_, _ = fmt.Fprint(s.out, result.Values)
	})
	return nil
}

func runReport(ctx context.Context, s session, engine *migrate.Engine) error {
	if isTerminal(s.out) {
		return fault.Usage("the report is a page of HTML; save it with \"migrate report > report.html\"")
	}
	run, err := engine.Report(ctx)
	if err != nil {
		return err
	}
	return report.Write(s.out, run)
}

func runVerify(ctx context.Context, s session, engine *migrate.Engine) error {
	verification, err := engine.Verify(ctx, s.nodes)
	if err != nil {
		return err
	}
	s.print(verification, func() { writeVerification(s.out, verification) })
	if err := probe.Judge(verification.Paths); err != nil {
		return fault.Failed("%w; mend it, then run \"migrate verify\"", err)
	}
	return nil
}

// runRunbook prints a general runbook if one is named, or if there is no cluster to look at.
func runRunbook(ctx context.Context, s session) error {
	if s.installer == "" {
		err := connected(func(ctx context.Context, s session, engine *migrate.Engine) error {
			procedure, err := engine.Procedure(ctx, s.request)
			if err != nil {
				return err
			}
			return runbooks.Write(s.out, procedure)
		})(ctx, s)
		if !errors.Is(err, kube.ErrNoKubeconfig) {
			return err
		}
		zerolog.Ctx(ctx).Warn().Msg("found no kubeconfig, so this is a general runbook; see -f and --installer")
	}
	procedures, err := migrate.Procedures(knownProviders(), s.request)
	if err != nil {
		return err
	}
	var names []string
	for _, procedure := range procedures {
		if names = append(names, procedure.Name()); procedure.Name() == cmp.Or(s.installer, names[0]) {
			return runbooks.Write(s.out, procedure)
		}
	}
	return fault.Usage("--installer cannot be %q; pass one of %s", s.installer, strings.Join(names, ", "))
}
