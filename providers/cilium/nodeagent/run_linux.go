package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cilium/cilium/api/v1/models"
	"github.com/rs/zerolog"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"example.com/cni-migrate/internal/inplace"
	"example.com/cni-migrate/internal/netfilter"
)

// agent is one job under way.
type agent struct {
	job      inplace.Job
	ledger   ledger
	api      api
	settings *models.DaemonConfigurationStatus
	datapath *datapath
	table    *netfilter.Table
}

// Run does the job, once no other agent works on the node. It first finishes or undoes what a dead one has left, so a second
// agent with the same job guards the first.
func Run(ctx context.Context, job inplace.Job) inplace.Report {
	a := &agent{job: job, ledger: ledger{filepath.Join(job.RunPath, "old-addresses")}, api: newAPI(job.RunPath)}
	unlock, err := a.ledger.lock(ctx)
	if err != nil {
		return inplace.Report{Error: err.Error()}
	}
	defer func() { _ = unlock() }()
	report, done := a.ledger.report(job.ID)
	if done {
		return report
	}
	raisePriority()
	if err = a.run(ctx, &report); err != nil {
		const longest = 1000
		report.Error = strings.ReplaceAll(err.Error(), "\n", "; ")
		report.Error = report.Error[:min(len(report.Error), longest)]
	}
	if len(job.Pods) > 0 && ctx.Err() == nil {
		_ = a.ledger.keepReport(job.ID, report) // without it, the second agent only does the job again
	}
	return report
}

// raisePriority keeps a busy node from prolonging a pause. Each thread has its own, and passes it on to those that it starts.
func raisePriority() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		var id int
		if _, err := fmt.Sscan(thread.Name(), &id); err == nil {
			_ = unix.Setpriority(unix.PRIO_PROCESS, id, -20) // it works without
		}
	}
}

func (a *agent) run(ctx context.Context, report *inplace.Report) (err error) {
	if a.table, err = netfilter.OpenTable(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.table.Close()) }()
	switch a.job.Action {
	case inplace.KeepRoutes:
		return a.keepRoutes()
	case inplace.Steer:
		return a.steer(ctx)
	case inplace.Settle:
		report.Kept, err = a.settle(ctx)
		return err
	case inplace.Erase:
		return a.erase()
	}

	if a.settings, err = a.api.settings(ctx); err != nil {
		return err
	}
	families := 1
	if slices.ContainsFunc(a.job.New, func(cidr netip.Prefix) bool { return cidr.Addr().Is6() }) {
		families = 2
	}
	if a.datapath, err = openDatapath(families); err != nil {
		return err
	}
	defer a.datapath.close()
	if err := a.recover(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return a.movePods(ctx, report)
}

func (a *agent) movePods(ctx context.Context, report *inplace.Report) error {
	move, known := map[inplace.Action]func(context.Context, inplace.Pod) (inplace.Result, error){
		inplace.HandOver: a.handOver, inplace.HandBack: a.handBack, inplace.Try: a.try,
	}[a.job.Action]
	if !known {
		return fmt.Errorf("this agent does not know the action %q; pass the --image of this release", a.job.Action)
	}
	for _, pod := range a.job.Pods {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		result, err := move(ctx, pod)
		reason, isDeclined := errors.AsType[declined](err)
		switch {
		case isDeclined:
			result = inplace.Result{Outcome: inplace.Declined, Reason: string(reason)}
		// A pod may end at any moment, and its link with it.
		case errors.Is(err, errGone) || err != nil && a.hasEnded(pod):
			result = inplace.Result{Outcome: inplace.Gone}
		case err != nil:
			return fmt.Errorf("pod %s: %w", pod, err)
		}
		zerolog.Ctx(ctx).Info().Msgf("%s: %s, with %d flows and a pause of %s", pod, result.Outcome, result.Flows, result.Pause)
		report.Results = append(report.Results, result)
	}
	return nil
}

func (a *agent) hasEnded(pod inplace.Pod) bool {
	open := func() (*sandbox, error) { return findSandbox(pod) }
	if known, found := a.ledger.read(pod.Sandbox); found {
		open = func() (*sandbox, error) { return openSandbox(known) }
	}
	s, err := open()
	if err == nil {
		s.close()
	}
	return errors.Is(err, errGone)
}

func (a *agent) carrierOf(s *sandbox) carrier {
	a.datapath.forgetBackends()
	return carrier{addresses: s.Addresses, podCIDRs: slices.Concat(a.job.Old, a.job.New), balancer: a.datapath}
}

// step logs what comes next in a pod's move.
func step(ctx context.Context, s *sandbox, name string) {
	zerolog.Ctx(ctx).Debug().Msgf("%s after %s: %s", s.Pod, time.Since(s.opened).Round(100*time.Microsecond), name)
}

// recover leaves each pod whole on one plugin, and forgets those that have ended.
func (a *agent) recover(ctx context.Context) error {
	all, err := a.ledger.all()
	for _, known := range all {
		if _, gone := netlink.LinkByIndex(known.Index); known.Pending != "" || gone != nil {
			err = errors.Join(err, a.recoverPod(ctx, known))
		}
	}
	return err
}

func (a *agent) recoverPod(ctx context.Context, known saved) error {
	s, err := openSandbox(known)
	if errors.Is(err, errGone) {
		return errors.Join(netfilter.DeleteTable(0, netfilter.DiversionTable), a.api.delete(ctx, known.Sandbox), a.forget(known))
	} else if err != nil {
		return err
	}
	defer s.close()
	zerolog.Ctx(ctx).Warn().Msgf("%s: an earlier agent died during its %s", s.Pod, s.Pending)
	serves, err := a.api.serves(ctx, s.Sandbox)
	switch {
	case err != nil:
		return err
	case serves && s.Pending == inplace.HandOver:
		return a.finishHandOver(ctx, s)
	}
	_, err = a.returnPod(ctx, s)
	return err
}

// forget deletes what outlives a pod: the routes to it, and its file.
func (a *agent) forget(known saved) (err error) {
	for _, address := range known.Addresses {
		ours := &netlink.Route{Dst: single(address), Scope: netlink.SCOPE_NOWHERE, Priority: behindOldPlugin}
		err = errors.Join(err, ignore(netlink.RouteDel(ours), unix.ESRCH))
	}
	return errors.Join(err, a.ledger.remove(known.Sandbox))
}

// erase ends a rollback. It needs no working Cilium, and refuses to strand a pod.
func (a *agent) erase() error {
	all, err := a.ledger.all()
	for _, known := range all {
		if s, openErr := openSandbox(known); openErr == nil {
			s.close()
			return fmt.Errorf("pod %s is still on Cilium; delete it", known.Pod)
		}
		err = errors.Join(err, a.forget(known))
	}
	return errors.Join(err, netfilter.DeleteTable(0, natTable), netfilter.DeleteTable(0, netfilter.DiversionTable), os.RemoveAll(a.ledger.directory))
}
