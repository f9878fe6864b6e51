package nodeagent

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"

	"example.com/cni-migrate/internal/netfilter"
	"example.com/cni-migrate/internal/netnstest"
)

// sowerOn returns a sower that has no table of netfilter's to read, and so knows only the flows that it is given.
func sowerOn(t *testing.T, d *datapath) *sower {
	t.Helper()
	s, err := newSower(testCarrier, d, nil)
	netnstest.Must(t, err)
	t.Cleanup(func() { netnstest.Must(t, s.watch.Close()) })
	return s
}

// datapathWith returns unpinned maps of Cilium's layout for IPv4, with one local endpoint.
func datapathWith(t *testing.T, endpoint netip.Addr) *datapath {
	t.Helper()
	netnstest.Enter(t)
	d := &datapath{}
	t.Cleanup(d.close)
	create := func(keySize uint32) *ebpf.Map {
		m, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: keySize, ValueSize: uint32(len(entry{})), MaxEntries: 16})
		netnstest.Must(t, err)
		d.opened = append(d.opened, m)
		return m
	}
	d.endpoints, d.families = create(endpointKeySize), []familyMaps{{tcp: create(14), other: create(14)}}
	netnstest.Must(t, d.endpoints.Put(new(endpointKey(endpoint)), &entry{}))
	return d
}

// A neighbour on Cilium calls the pod through a Service. Without its entry, the reply would reach it from the pod's own address.
func TestANeighboursCallOutlastsTheWipe(t *testing.T) {
	for name, protocol := range map[string]uint8{"TCP": netfilter.TCP, "UDP": netfilter.UDP} {
		for _, moment := range []string{"while the call waits", "as the call passes", "before the reply"} {
			t.Run(name+", "+moment, func(t *testing.T) {
				called, translated := tcp(peer, service), tcp(peer, ownPort)
				called.Protocol, translated.Protocol = protocol, protocol
				d, own := datapathWith(t, called.Source.Addr()), key{translated, egress}
				netnstest.Must(t, d.sow(seed{key{called, toService}, 7, 9}), d.sow(seed{own, 7, 0}))
				wipe := func(now string) error {
					if now != moment {
						return nil
					}
					return d.table(own).Delete(own.bytes())
				}

				s := sowerOn(t, d)
				netnstest.Must(t, errors.Join(
					wipe("while the call waits"),
					s.beforePassing([]netfilter.Packet{{Tuple: translated, SYN: protocol == netfilter.TCP}}),
					wipe("as the call passes"),
					s.learn(netfilter.Unanswered(translated)),
					wipe("before the reply"),
					s.beforePassing([]netfilter.Packet{{Tuple: translated.Reversed()}})))
				if e, found := d.get(own); e.service() != 7 {
					t.Errorf("the neighbour's entry has the Service %d (found: %t), want 7", e.service(), found)
				}
			})
		}
	}
}

func TestNoEntryIsMadeUpForAClientOfAnotherNode(t *testing.T) {
	d, call := datapathWith(t, netip.MustParseAddr("10.245.0.8")), tcp(peer, ownPort)
	netnstest.Must(t, sowerOn(t, d).beforePassing([]netfilter.Packet{{Tuple: call, SYN: true}}))
	if _, found := d.get(key{call, egress}); found {
		t.Error("it has one")
	}
}
