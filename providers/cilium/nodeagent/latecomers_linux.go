package nodeagent

import (
	"errors"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/netfilter"
)

// restoreLatecomers writes the entries of the node's Cilium pods that have called the pod too late for them to be saved
// before Cilium deleted them. The packets are those that still wait, among which are those calls' first.
func (d *datapath) restoreLatecomers(c carrier, packets []netfilter.Packet) error {
	late, clients := sets.New[netfilter.Tuple](), map[netip.AddrPort]map[key]entry{}
	for _, packet := range packets {
		if !c.owns(packet.Destination) || !d.delivers(packet.Source.Addr()) {
			continue
		}
		_, isClient := d.get(key{packet.Tuple, egress})
		_, isServer := d.get(key{packet.Reversed(), ingress})
		if !isClient && !isServer {
			late.Insert(packet.Tuple)
			clients[packet.Source] = map[key]entry{}
		}
	}
	if len(late) == 0 {
		return nil
	}
	calls, err := d.scan(func(k key) bool { return k.direction == toService && clients[k.Source] != nil })
	for k, e := range calls {
		clients[k.Source][k] = e
	}
	for tuple := range late {
		err = errors.Join(err, d.sow(c.ofClient(tuple, clients[tuple.Source])))
	}
	return err
}
