package nodeagent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/inplace"
	"example.com/cni-migrate/internal/netfilter"
)

// deleteTime is for Cilium to delete an endpoint. The pod's packets are held meanwhile.
const deleteTime = 3 * time.Second

// handBack gives a pod that was handed over to the old plugin again, or leaves it whole on Cilium.
func (a *agent) handBack(ctx context.Context, pod inplace.Pod) (inplace.Result, error) {
	known, found := a.ledger.read(pod.Sandbox)
	if !found {
		return inplace.Result{Outcome: inplace.Moved}, nil
	}
	s, err := openSandbox(known)
	if err != nil {
		return inplace.Result{}, err
	}
	defer s.close()
	s.Pending = inplace.HandBack
	if err := a.ledger.write(s.saved); err != nil {
		return inplace.Result{}, err
	}
	return a.returnPod(context.WithoutCancel(ctx), s)
}

// returnPod works from any state that a handover or a hand-back can leave.
func (a *agent) returnPod(ctx context.Context, s *sandbox) (inplace.Result, error) {
	result, err := a.switchBack(ctx, s)
	if err != nil {
		if serves, _ := a.api.serves(ctx, s.Sandbox); serves {
			return result, errors.Join(err, a.finishHandOver(ctx, s))
		}
		return result, err
	}
	step(ctx, s, "restore")
	if err := errors.Join(s.setMTUs(s.LinkMTU, s.RouteMTU), s.pinGateways(false)); err != nil {
		return result, err
	}
	return result, a.ledger.remove(s.Sandbox)
}

func (a *agent) switchBack(ctx context.Context, s *sandbox) (result inplace.Result, err error) {
	c := a.carrierOf(s)
	tracked, err := a.track(c)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, tracked.watch.Close()) }()
	step(ctx, s, "hold")
	h, err := holdPod(s)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, h.close()) }()
	// Felix polices the link again before Cilium stops. The old route follows the name, since Felix checks sources against it.
	// Cilium takes the link of a deleted endpoint down, if it finds it by name. It may have, after a request that failed.
	step(ctx, s, "rename")
	if err := errors.Join(s.name(s.OldName, ""), netlink.LinkSetUp(s.outer)); err != nil {
		return result, err
	}
	// What the node redirects to the pod is not held, so it must have a way there at every moment.
	step(ctx, s, "route")
	if err := cmp.Or(tracked.untie(h), s.route(false), tracked.untie(h)); err != nil {
		return result, err
	}
	// From now on, what Cilium's pods send to this one waits too.
	step(ctx, s, "withdraw")
	deliverAgain, err := a.datapath.withdraw(s.Addresses)
	defer func() {
		if err != nil {
			err = errors.Join(err, deliverAgain())
		}
	}()
	if err != nil {
		return result, err
	}
	step(ctx, s, "retrack")
	entries, err := a.datapath.scan(func(k key) bool { return k.direction <= ingress && c.heldAnyway(k.Tuple) })
	if err != nil {
		return result, err
	}
	if result.Flows, err = a.retrackBack(s, tracked, h, entries); err != nil {
		return result, err
	}
	step(ctx, s, "delete")
	deleting, cancel := context.WithTimeout(ctx, deleteTime)
	defer cancel()
	if err := a.api.delete(deleting, s.Sandbox); err != nil {
		return result, err
	}
	if err := errors.Join(s.removeFilters(), netlink.LinkSetUp(s.outer), s.route(false)); err != nil {
		return result, err
	}
	// With the endpoint, Cilium has deleted the entries of the pod's peers on this node.
	for k, e := range entries {
		if !c.isOwnEntry(k) {
			err = errors.Join(err, a.datapath.put(k, e, true))
		}
	}
	if err := errors.Join(err, a.datapath.restoreLatecomers(c, h.readAll())); err != nil {
		return result, err
	}
	step(ctx, s, "release")
	result.Outcome = inplace.Moved
	result.Pause, err = h.release(none)
	return result, err
}

func (c carrier) isOwnEntry(k key) bool {
	return k.direction == egress && c.owns(k.Source) || k.direction == ingress && c.owns(k.Destination)
}

// tracker follows netfilter's entries for a pod that is handed back.
type tracker struct {
	carrier
	table *netfilter.Table
	watch *netfilter.Watch
	// flows holds each by both its directions. tied are the masqueraded ones that untie has yet to make again.
	flows        map[netfilter.Tuple]netfilter.Flow
	tied, untied sets.Set[netfilter.Tuple]
}

// track reads the table once, which takes longest, before any packet waits.
func (a *agent) track(c carrier) (*tracker, error) {
	watch, err := a.table.Watch(c.concerns)
	if err != nil {
		return nil, err
	}
	t := &tracker{c, a.table, watch, map[netfilter.Tuple]netfilter.Flow{}, sets.New[netfilter.Tuple](), sets.New[netfilter.Tuple]()}
	if err := t.catchUp(); err != nil {
		return nil, errors.Join(err, watch.Close())
	}
	return t, nil
}

func (t *tracker) catchUp() error {
	flows, err := t.watch.Next()
	for _, flow := range flows {
		t.flows[flow.Original], t.flows[flow.Reply] = flow, flow
		if flow.Masqueraded() && !flow.Closed() && t.owns(flow.Reply.Source) && !t.untied.Has(flow.Original) {
			t.tied.Insert(flow.Original)
		}
	}
	return err
}

// untie lets the masqueraded flows to the pod outlast a change of their route.
func (t *tracker) untie(h *hold) error {
	if err := t.catchUp(); err != nil {
		return err
	}
	var changes []netfilter.Change
	for tuple := range t.tied {
		changes = append(changes, netfilter.Change{Old: tuple, New: t.flows[tuple]})
		t.untied.Insert(tuple)
	}
	t.tied.Clear()
	return h.change(t.table, changes, t.heldAnyway)
}

func (t *tracker) find(tuple netfilter.Tuple) (netfilter.Flow, bool) {
	flow, found := t.flows[tuple]
	return flow, found
}

// retrackBack gives netfilter an entry for each of the pod's open flows, and returns how many those are.
func (a *agent) retrackBack(s *sandbox, t *tracker, h *hold, entries map[key]entry) (count int, err error) {
	open, err := s.sockets()
	if err := cmp.Or(err, t.catchUp()); err != nil {
		return 0, err
	}
	var changes []netfilter.Change
	for k, e := range entries {
		if t.isOwnEntry(k) && open.have(k) && e.flags()&bothClosing != bothClosing && e.expiry() >= a.datapath.now() {
			count, changes = count+1, append(changes, t.back(k, e, open.admitted(k), t.find)...)
		}
	}
	return count, h.change(a.table, changes, t.heldAnyway)
}
