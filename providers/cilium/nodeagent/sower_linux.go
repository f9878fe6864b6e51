package nodeagent

import (
	"cmp"
	"errors"

	"example.com/cni-migrate/internal/netfilter"
)

// sower keeps Cilium's connection tables ready for a pod's flows while Cilium builds the pod's endpoint. Early in that,
// Cilium deletes every entry with the pod's address: those that we have written, and those of the pod's peers on this node.
type sower struct {
	carrier
	datapath *datapath
	watch    *netfilter.Watch

	// flows holds each by both its directions.
	flows map[netfilter.Tuple]netfilter.Flow
	seeds []seed
	// peers are the entries of the node's Cilium pods that Cilium has yet to delete. unseen holds the same by key.
	peers  []key
	unseen map[key]entry
	// translated holds the tuples of packets that reach a client untranslated if its entry is missing.
	translated map[netfilter.Tuple]bool
	// nextSeed and nextPeer are where tend goes on.
	nextSeed, nextPeer int
}

func newSower(c carrier, d *datapath, table *netfilter.Table) (*sower, error) {
	watch, err := table.Watch(c.concerns)
	return &sower{carrier: c, datapath: d, watch: watch,
		flows: map[netfilter.Tuple]netfilter.Flow{}, unseen: map[key]entry{}, translated: map[netfilter.Tuple]bool{}}, err
}

// catchUp learns the flows that have begun or changed, and returns them.
func (s *sower) catchUp() ([]netfilter.Flow, error) {
	flows, err := s.watch.Next()
	for _, flow := range flows {
		err = cmp.Or(err, s.learn(flow))
	}
	return flows, err
}

// all returns each flow as it was last seen.
func (s *sower) all() (flows []netfilter.Flow) {
	for tuple, flow := range s.flows {
		if tuple == flow.Original {
			flows = append(flows, flow)
		}
	}
	return flows
}

// learn writes a flow's entries, and saves its peer's.
func (s *sower) learn(flow netfilter.Flow) (err error) {
	known, found := s.flows[flow.Original]
	s.flows[flow.Original], s.flows[flow.Reply] = flow, flow
	if found && known.Reply == flow.Reply && !known.Closed() {
		return nil
	}
	needs := s.over(flow)
	for _, seed := range needs.seeds {
		s.seeds = append(s.seeds, seed)
		err = errors.Join(err, s.datapath.sow(seed))
		if seed.service != 0 && seed.direction == egress {
			s.translated[seed.Tuple] = true
		}
	}
	if len(needs.seeds) > 0 && needs.peer != (key{}) {
		s.savePeer(needs.peer)
	}
	return err
}

func (s *sower) savePeer(peer key) {
	e, found := s.datapath.get(peer)
	if !found {
		return
	}
	if _, listed := s.unseen[peer]; !listed {
		s.peers = append(s.peers, peer)
	}
	s.unseen[peer] = e
	if e.service() != 0 {
		s.translated[peer.Tuple] = true
	}
}

// beforePassing sees to the peers' entries that these packets, and their replies, are about to meet.
func (s *sower) beforePassing(packets []netfilter.Packet) error {
	err := s.saveCallers(packets)
	// This comes last, since an entry that Cilium deletes between here and the packet's arrival is missed.
	for _, packet := range packets {
		if flow, known := s.flows[packet.Tuple]; known {
			seen := flow.Reply.Reversed()
			err = errors.Join(err, s.restore(key{seen, egress}), s.restore(key{seen, ingress}))
		}
	}
	return err
}

// saveCallers saves the entries of the peers whose packets may begin a flow to the pod, or writes those that have gone already.
func (s *sower) saveCallers(packets []netfilter.Packet) error {
	var unsaved []netfilter.Packet
	for _, packet := range packets {
		if !s.owns(packet.Destination) || !packet.SYN && packet.Protocol != netfilter.UDP {
			continue
		}
		// What answers a flow of the pod's own is no call.
		if flow, known := s.flows[packet.Tuple]; known && flow.Reply == packet.Tuple {
			continue
		}
		s.savePeer(key{packet.Tuple, egress})
		if _, saved := s.unseen[key{packet.Tuple, egress}]; !saved {
			unsaved = append(unsaved, packet)
		}
	}
	return s.datapath.restoreLatecomers(s.carrier, unsaved)
}

// restore puts a peer's entry back if it has gone. Cilium deletes each only once.
func (s *sower) restore(peer key) error {
	saved, watched := s.unseen[peer]
	if !watched {
		return nil
	}
	// The peer may have been quicker, and made an entry of its own.
	if _, present := s.datapath.get(peer); present {
		return nil
	}
	delete(s.unseen, peer)
	return s.datapath.put(peer, saved, true)
}

// tend goes through the next part of all entries, and writes those again that have gone. With 1, that is all of them.
func (s *sower) tend(parts int) (err error) {
	const fewest = 16
	for range min(len(s.seeds), max(fewest, len(s.seeds)/parts)) {
		s.nextSeed = (s.nextSeed + 1) % len(s.seeds)
		err = errors.Join(err, s.datapath.sow(s.seeds[s.nextSeed]))
	}
	for range min(len(s.peers), max(8*fewest, len(s.peers)/parts)) {
		s.nextPeer = (s.nextPeer + 1) % len(s.peers)
		err = errors.Join(err, s.restore(s.peers[s.nextPeer]))
	}
	return err
}

// misguided reports whether a packet may be a client's reset of a reply that reached it untranslated, and would end a
// healthy connection. A true one is sent again at the next packet.
func (s *sower) misguided(packet netfilter.Packet) bool {
	return packet.RST && s.translated[packet.Tuple]
}
