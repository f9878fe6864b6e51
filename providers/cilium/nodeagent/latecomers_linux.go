package nodeagent

import (
	"errors"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/netfilter"
)

// restoreLatecomers writes the entries of the node's Cilium pods that have called a pod during its hand-back, after their
// entries were saved and before Cilium deleted them. Their first packets are still held.
func (a *agent) restoreLatecomers(c carrier, h *hold) error {
	late, clients := sets.New[netfilter.Tuple](), sets.New[netip.AddrPort]()
	for _, packet := range h.readAll() {
		if !c.owns(packet.Destination) || !a.datapath.delivers(packet.Source.Addr()) {
			continue
		}
		_, isClient := a.datapath.get(key{packet.Tuple, egress})
		_, isServer := a.datapath.get(key{packet.Reversed(), ingress})
		if !isClient && !isServer {
			late.Insert(packet.Tuple)
			clients.Insert(packet.Source)
		}
	}
	if len(late) == 0 {
		return nil
	}
	calls, err := a.datapath.scan(func(k key) bool { return k.direction == toService && clients.Has(k.Source) })
	for tuple := range late {
		err = errors.Join(err, a.datapath.sow(c.ofClient(tuple, calls)))
	}
	return err
}
