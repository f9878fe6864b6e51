package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/cni-migrate/internal/inplace"
	"example.com/cni-migrate/internal/netfilter"
)

const (
	// buildTime is for Cilium to load the pod's programs, or even to compile them. Packets pass meanwhile.
	buildTime = 3 * time.Minute
	// holdTime is for Cilium to finish once packets are held.
	holdTime = 2 * time.Second
	// obstacleTime is for connections that cannot be carried to end.
	obstacleTime = 5 * time.Second
	tendEvery    = 2 * time.Millisecond
)

// handOver gives a pod to Cilium, or leaves it as it was.
func (a *agent) handOver(ctx context.Context, pod inplace.Pod) (inplace.Result, error) {
	if known, found := a.ledger.read(pod.Sandbox); found {
		s, err := openSandbox(known)
		if err == nil {
			s.close()
		}
		return inplace.Result{Outcome: inplace.Moved}, err
	}
	s, err := findSandbox(pod)
	if err != nil {
		return inplace.Result{}, err
	}
	defer s.close()
	if err := cmp.Or(s.refuseOtherLinks(), a.awaitCarriable(ctx, s)); err != nil {
		return inplace.Result{}, err
	}
	s.Pending = inplace.HandOver
	if err := a.ledger.write(s.saved); err != nil {
		return inplace.Result{}, err
	}
	result, err := a.buildAndSwitch(ctx, s)
	if err != nil {
		return result, errors.Join(err, a.undoHandOver(context.WithoutCancel(ctx), s))
	}
	return result, a.complete(ctx, s)
}

// complete records that a pod is Cilium's.
func (a *agent) complete(ctx context.Context, s *sandbox) error {
	step(ctx, s, "record")
	s.Pending = ""
	return a.ledger.write(s.saved)
}

// awaitCarriable declines a pod that keeps a connection open which the handover would break.
func (a *agent) awaitCarriable(ctx context.Context, s *sandbox) error {
	c := a.carrierOf(s)
	// Netfilter's events would tell of every connection of the node, so the table is read again instead.
	for deadline, ticks := time.After(obstacleTime), time.Tick(100*time.Millisecond); ; {
		flows, err := a.table.List(c.concerns)
		if flows = slices.DeleteFunc(flows, func(flow netfilter.Flow) bool { return c.over(flow).obstacle == "" }); err != nil || len(flows) == 0 {
			return err
		}
		open, err := s.sockets()
		i := slices.IndexFunc(flows, func(flow netfilter.Flow) bool {
			return flow.Original.Protocol != netfilter.TCP || open.have(key{flow.Original, egress})
		})
		if err != nil || i < 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return declined(c.over(flows[i]).obstacle)
		case <-ticks:
			a.datapath.forgetBackends()
		}
	}
}

func (a *agent) buildAndSwitch(ctx context.Context, s *sandbox) (result inplace.Result, err error) {
	step(ctx, s, "prepare")
	if err := errors.Join(s.pinGateways(true), s.setMTUs(int(a.settings.DeviceMTU), int(a.settings.RouteMTU)),
		keepAddresses(a.job.Old, a.job.New, s.Addresses), s.name(s.OldName, s.newName())); err != nil {
		return result, err
	}
	attached, err := watchAttachment(s)
	if err != nil {
		return result, err
	}
	sower, err := newSower(a.carrierOf(s), a.datapath, a.table)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, sower.watch.Close()) }()
	// The first reading takes longest, so it comes before any packet waits.
	if _, err := sower.catchUp(); err != nil {
		return result, err
	}
	step(ctx, s, "divert")
	h, err := holdPod(s)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	if _, err := sower.catchUp(); err != nil {
		return result, err
	}
	setup := time.Since(h.began)

	step(ctx, s, "build")
	building, cancel := context.WithTimeout(ctx, buildTime)
	defer cancel()
	built := make(chan error, 1)
	go func() { built <- a.api.create(building, s) }()
	if err := relay(h, sower, func() bool { return attached() || len(built) > 0 }); err != nil {
		return result, err
	}

	step(ctx, s, "hold")
	_, err = sower.catchUp()
	if err := cmp.Or(err, sower.tend(1), sower.saveCallers(h.readAll())); err != nil {
		return result, err
	}
	select {
	case err = <-built:
	case <-time.After(holdTime):
		err = fmt.Errorf("the endpoint was not ready %s after Cilium's agent had attached its program", holdTime)
	}
	if err != nil {
		return result, err
	}
	result, err = a.switchOver(ctx, s, h, sower)
	result.Pause += setup
	return result, err
}

// relay lets each of the pod's packets pass, and sees to its entries, until it is time to hold them. That is asked after
// a packet has come and before it goes, so none that was sent later gets through.
func relay(h *hold, sower *sower, timeToHold func() bool) (err error) {
	for tended := time.Now(); err == nil; {
		packets := h.await(tendEvery)
		if timeToHold() {
			return nil
		}
		err = errors.Join(sower.beforePassing(packets), h.pass(sower.misguided))
		// Only once its first packet has passed does netfilter know which backend a flow has.
		_, watchErr := sower.catchUp()
		err = errors.Join(err, watchErr)
		if time.Since(tended) >= tendEvery {
			const parts = 32
			err, tended = errors.Join(err, sower.tend(parts)), time.Now()
		}
	}
	return err
}

// switchOver takes a pod whose endpoint is in force out of the old plugin's hands, and releases its packets. It can be repeated.
func (a *agent) switchOver(ctx context.Context, s *sandbox, h *hold, sower *sower) (inplace.Result, error) {
	result := inplace.Result{Outcome: inplace.Moved}
	changed := map[netfilter.Tuple]bool{}
	retrack := func(flows []netfilter.Flow) error {
		var changes []netfilter.Change
		for _, flow := range flows {
			if change := sower.over(flow).change; change != nil && !changed[flow.Original] {
				changed[flow.Original], changes = true, append(changes, *change)
			}
		}
		return h.change(a.table, changes, sower.heldAnyway)
	}
	step(ctx, s, "retrack")
	_, err := sower.catchUp()
	flows := sower.all()
	if err := cmp.Or(err, retrack(flows)); err != nil {
		return result, err
	}
	step(ctx, s, "route")
	if err := errors.Join(s.loosenSourceCheck(), s.route(true)); err != nil {
		return result, err
	}
	step(ctx, s, "rename")
	// Felix may have put its route back before the name changed.
	if err := errors.Join(s.rename(), s.route(true)); err != nil {
		return result, err
	}
	// Until the route changed, connections from the node and to its ports still came the old way.
	latest, err := sower.catchUp()
	if err := cmp.Or(err, retrack(latest)); err != nil {
		return result, err
	}
	step(ctx, s, "release")
	result.Flows = len(slices.DeleteFunc(flows, netfilter.Flow.Closed))
	result.Pause, err = h.release(sower.misguided)
	return result, err
}

// heldAnyway reports whether holdPod takes a tuple's packets.
func (c carrier) heldAnyway(tuple netfilter.Tuple) bool {
	return c.owns(tuple.Source) || c.owns(tuple.Destination)
}

// finishHandOver is for a pod whose endpoint came into force before the agent died, or could not be deleted.
func (a *agent) finishHandOver(ctx context.Context, s *sandbox) (err error) {
	h, err := holdPod(s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	sower, err := newSower(a.carrierOf(s), a.datapath, a.table)
	if err != nil {
		return err
	}
	_, err = a.switchOver(ctx, s, h, sower)
	if err := errors.Join(err, sower.watch.Close()); err != nil {
		return err
	}
	return a.complete(ctx, s)
}

// undoHandOver is a hand-back from wherever a handover has stopped.
func (a *agent) undoHandOver(ctx context.Context, s *sandbox) error {
	if _, err := a.returnPod(ctx, s); err != nil {
		return fmt.Errorf("and undoing that failed: %w", err)
	}
	return nil
}
