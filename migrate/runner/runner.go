// Package runner is the process that runs a detached migration in the cluster. Its replicas are alike. Each watches the
// run's record, and does whichever jobs it wins the Lease for: the steps, the bridge with the policy follower, or a spare bridge.
package runner

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/kube/wait"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/runnerpod"
	"example.com/cni-migrate/migrate"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/state"
)

// retryAfter is the rest after a job that could not be done, and could not record why.
const retryAfter = 2 * time.Second

// Runner is one replica.
type Runner struct {
	// Connect opens a new connection. A connection serves one tenure of one Lease, since its writes end with that.
	Connect func(context.Context, state.Runner) (*migrate.Engine, error)
	// Metrics and Webhook are where to listen. An address without a port is not served.
	Metrics, Webhook netip.AddrPort

	latest  atomic.Pointer[state.Snapshot]
	changed wait.Signal
	metrics *metrics
}

// job is work that one replica at a time does, whenever the record calls for it.
type job struct {
	lease  string
	wanted func(state.Snapshot) bool
	work   func(context.Context, *migrate.Engine, state.Lease) error
}

// Run returns once ctx ends. It uses the engine only to read.
func (r *Runner) Run(ctx context.Context, reader *migrate.Engine) error {
	snapshot, err := state.LoadCluster(ctx, reader.Cluster)
	if err != nil {
		return err
	}
	if snapshot.Record == nil || snapshot.Record.Runner == nil {
		return fault.Refused("no migration here was given --detach; look at \"migrate status\"")
	}
	r.see(snapshot)
	if err := state.Follow(ctx, reader.Cluster, r.see); err != nil {
		return err
	}
	nodes, err := reader.Cluster.Cache.WatchNodes(ctx)
	if err != nil {
		return err
	}
	r.metrics = newMetrics(func() *state.Record { return r.latest.Load().Record }, nodes)
	stopServing, err := r.metrics.serve(r.Metrics)
	if err != nil {
		return err
	}
	defer stopServing()

	zerolog.Ctx(ctx).Info().Msg("standing by")
	var jobs sync.WaitGroup
	jobs.Go(func() { r.keepDoing(ctx, job{mark.Name, wantsSteps, r.runSteps}) })
	jobs.Go(func() { r.keepDoing(ctx, job{runnerpod.Name, state.Snapshot.BridgedByRunner, r.runServices}) })
	jobs.Go(func() { r.keepDoing(ctx, job{runnerpod.SpareLease, r.wantsSpare, runSpare}) })
	jobs.Wait()
	return nil
}

func (r *Runner) see(snapshot state.Snapshot) {
	if snapshot.Record.Runner != nil {
		r.latest.Store(&snapshot)
		r.changed.Fire()
	}
}

// keepDoing does a job each time that it is wanted, until ctx ends.
func (r *Runner) keepDoing(ctx context.Context, j job) {
	for r.await(ctx, j.wanted) {
		if err := r.do(ctx, j); err != nil && !errors.Is(err, workflow.ErrLeft) {
			zerolog.Ctx(ctx).Warn().Msg(err.Error())
		}
		// The job has most likely changed the record, and the watch may not show that yet.
		resting, cancel := context.WithTimeout(ctx, retryAfter)
		r.await(resting, func(s state.Snapshot) bool { return !j.wanted(s) })
		cancel()
	}
}

// do waits for the job's Lease, and works for as long as the record calls for it.
func (r *Runner) do(life context.Context, j job) error {
	// The end of this pod is not the end of the run, so it must not be recorded as an interruption.
	ctx, stop := context.WithCancelCause(context.WithoutCancel(life))
	defer stop(nil)
	defer context.AfterFunc(life, func() { stop(workflow.ErrLeft) })()
	go func() {
		if r.await(ctx, func(s state.Snapshot) bool { return !j.wanted(s) }) && r.latest.Load().Interrupted {
			stop(fault.ErrInterrupted)
		}
		stop(workflow.ErrLeft)
	}()

	engine, err := r.Connect(ctx, *r.latest.Load().Record.Runner)
	if err != nil {
		return err
	}
	owners, err := runnerpod.Owners(ctx, engine.Cluster)
	if err != nil {
		return err
	}
	lease := state.Lease{Cluster: engine.Cluster, Name: j.lease, Duration: engine.LeaseDuration, Standby: true, Owners: owners}
	return lease.Hold(ctx, func(ctx context.Context) error { return j.work(ctx, engine, lease) })
}

// await reports whether the condition came to hold before ctx ended.
func (r *Runner) await(ctx context.Context, holds func(state.Snapshot) bool) bool {
	changed, stop := r.changed.Listen(nil)
	defer stop()
	for ctx.Err() == nil && !holds(*r.latest.Load()) {
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return ctx.Err() == nil
}

// wantsSteps is also true of a run that has ended, whose last step is the runner's own removal.
func wantsSteps(s state.Snapshot) bool { return s.LeftToRunner() || !s.Record.Open() }

func (r *Runner) runSteps(ctx context.Context, engine *migrate.Engine, lease state.Lease) error {
	snapshot, err := state.LoadCluster(ctx, engine.Cluster)
	if err == nil && snapshot.LeftToRunner() {
		zerolog.Ctx(ctx).Info().Msgf("taking the run over in the phase %s", snapshot.Record.Phase)
		engine.OnFailure = r.metrics.countFailure
		r.metrics.working.Store(engine.Cluster)
		defer r.metrics.working.Store(nil)
		if err = engine.TakeOver(ctx); err == nil {
			snapshot, err = state.LoadCluster(ctx, engine.Cluster)
		}
	}
	if err != nil || snapshot.Record == nil || snapshot.Record.Open() {
		return err
	}
	zerolog.Ctx(ctx).Info().Msgf("the phase is %s, so the runner removes itself", snapshot.Record.Phase)
	return runnerpod.RemoveSelf(ctx, engine.Cluster, lease.Owners)
}

func (r *Runner) runServices(ctx context.Context, engine *migrate.Engine, _ state.Lease) error {
	log := zerolog.Ctx(ctx).With().Str("step", "bridge").Logger()
	bridge := &bridging{cluster: engine.Cluster}
	become := func(now *bridging) {
		r.metrics.bridging.Store(now)
		r.changed.Fire()
	}
	defer become(nil)
	return engine.Reside(log.WithContext(ctx), migrate.Residence{
		Webhook: r.Webhook, Backlog: &bridge.backlog,
		OnPods:         func() { become(bridge) },
		OnUntranslated: func() { r.metrics.countFailure(translation) },
	})
}

// wantsSpare is true of the replica that does not run the bridge, once that has caught up with the pods that there were.
func (r *Runner) wantsSpare(s state.Snapshot) bool {
	return s.BridgedByRunner() && s.Record.Finished(state.StepStartProbes) && r.metrics.bridging.Load() == nil
}

func runSpare(ctx context.Context, engine *migrate.Engine, _ state.Lease) error {
	return engine.SpareBridge(ctx)
}
