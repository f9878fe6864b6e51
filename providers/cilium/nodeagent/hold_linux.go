package nodeagent

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cni-migrate/internal/netfilter"
)

// packetsAtOnce bounds how long a busy pod keeps the agent from its other work.
const packetsAtOnce = 256

// identityMark is set on a packet whose mark carries its sender's identity, in the bits that Felix uses as scratch space.
// A held packet passes Felix's rules and then Cilium's policy, which without the mark goes by the sender's address.
const identityMark = 0x0f00

// hold has packets wait in the kernel until the agent lets them go. Should the agent die, packets pass again.
type hold struct {
	// onNode is the diversion in the node's namespace, and the first of all.
	onNode *netfilter.Diversion
	all    []*netfilter.Diversion
	// waiting holds, for each of all, the packets that have been read.
	waiting [][]netfilter.Packet
	// began is when the agent last let everything go.
	began    time.Time
	released bool
}

// holdPod takes all that a pod sends, and all that the node forwards to it.
func holdPod(s *sandbox) (*hold, error) {
	onNode, err := netfilter.Divert(0, netfilter.Selection{ForwardedTo: s.Addresses, Unmark: identityMark})
	if err != nil {
		return nil, err
	}
	h := &hold{onNode: onNode, all: []*netfilter.Diversion{onNode}, waiting: make([][]netfilter.Packet, 1), began: time.Now()}
	inPod, err := netfilter.Divert(int(s.namespace), netfilter.Selection{Sent: true})
	if err != nil {
		return nil, errors.Join(err, h.close())
	}
	h.all, h.waiting = append(h.all, inPod), append(h.waiting, nil)
	return h, nil
}

// await returns the packets that wait, once there are any or the time is up.
func (h *hold) await(most time.Duration) (packets []netfilter.Packet) {
	var queues []unix.PollFd
	for _, diversion := range h.all {
		queues = append(queues, unix.PollFd{Fd: diversion.Descriptor(), Events: unix.POLLIN})
	}
	_, _ = unix.Poll(queues, int(most.Milliseconds())) // a signal only ends the wait early
	for i, diversion := range h.all {
		h.waiting[i] = append(h.waiting[i], diversion.Read(packetsAtOnce)...)
		packets = append(packets, h.waiting[i]...)
	}
	return packets
}

// readAll returns every packet that waits.
func (h *hold) readAll() []netfilter.Packet {
	for i, diversion := range h.all {
		const all = 1 << 20
		h.waiting[i] = append(h.waiting[i], diversion.Read(all)...)
	}
	return slices.Concat(h.waiting...)
}

// pass lets the packets go that have been read, but for the unwanted.
func (h *hold) pass(unwanted func(netfilter.Packet) bool) (err error) {
	for i, diversion := range h.all {
		err = errors.Join(err, diversion.Decide(h.waiting[i], unwanted))
		h.waiting[i] = nil
	}
	h.began = time.Now()
	return err
}

// release lets all packets go for good, and returns how long they were held.
func (h *hold) release(unwanted func(netfilter.Packet) bool) (held time.Duration, err error) {
	began := h.began
	h.readAll()
	err = h.pass(unwanted)
	for _, diversion := range h.all {
		err = errors.Join(err, diversion.End())
	}
	h.released = true
	return time.Since(began), err
}

func none(netfilter.Packet) bool { return false }

// close releases the packets if that has not been done, and removes the rules.
func (h *hold) close() (err error) {
	if !h.released {
		_, err = h.release(none)
	}
	for _, diversion := range h.all {
		err = errors.Join(err, diversion.Remove())
	}
	return err
}

// change makes changes to netfilter's entries, having held every packet that could meet one half-way.
func (h *hold) change(table *netfilter.Table, changes []netfilter.Change, alsoHeld func(netfilter.Tuple) bool) error {
	var tuples []netfilter.Tuple
	for _, change := range changes {
		for _, tuple := range []netfilter.Tuple{change.New.Original, change.New.Reply} {
			if tuple != (netfilter.Tuple{}) && !alsoHeld(tuple) {
				tuples = append(tuples, tuple)
			}
		}
	}
	if err := h.onNode.Take(tuples); err != nil {
		return err
	}
	return table.Apply(changes)
}
