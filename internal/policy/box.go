package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Nodes is a bit set of the kinds of node that the target can tell apart.
type Nodes uint8

// The kinds of node. Neither plugin blocks traffic from a node to its own pods.
const (
	APIServers Nodes = 1 << iota
	OtherNodes
	// OwnNode and RemoteNodes divide the nodes another way. Only the entries for a redirect use them.
	OwnNode
	RemoteNodes
	AllNodes = APIServers | OtherNodes
)

// Addresses is a set of IP addresses. The zero value is empty.
type Addresses struct{ set netipx.IPSet }

// AddressesIn returns the addresses in the CIDRs.
func AddressesIn(ranges ...netip.Prefix) Addresses {
	return Addresses{}.edit(func(b *netipx.IPSetBuilder) {
		for _, cidr := range ranges {
			b.AddPrefix(cidr)
		}
	})
}

// IPv4 and IPv6 are the CIDRs of all addresses of each family.
var (
	IPv4 = netip.MustParsePrefix("0.0.0.0/0")
	IPv6 = netip.MustParsePrefix("::/0")
)

func (a Addresses) edit(change func(*netipx.IPSetBuilder)) Addresses {
	var builder netipx.IPSetBuilder
	builder.AddSet(&a.set)
	change(&builder)
	set, _ := builder.IPSet() // it fails only on an invalid prefix
	return Addresses{*set}
}

// Or returns the union.
func (a Addresses) Or(others ...Addresses) Addresses {
	return a.edit(func(s *netipx.IPSetBuilder) {
		for _, other := range others {
			s.AddSet(&other.set)
		}
	})
}

// And returns the intersection.
func (a Addresses) And(b Addresses) Addresses { return a.Minus(a.Minus(b)) }

// Minus returns the difference.
func (a Addresses) Minus(b Addresses) Addresses {
	return a.edit(func(s *netipx.IPSetBuilder) { s.RemoveSet(&b.set) })
}

// Prefixes returns the fewest CIDRs that make up the set.
func (a Addresses) Prefixes() []netip.Prefix { return a.set.Prefixes() }

// Empty reports whether the set has no address.
func (a Addresses) Empty() bool { return a.set.Equal(&netipx.IPSet{}) }

// Equal reports whether two sets are the same.
func (a Addresses) Equal(b Addresses) bool { return a.set.Equal(&b.set) }

// Contains reports whether the address is in the set.
func (a Addresses) Contains(address netip.Addr) bool { return a.set.Contains(address) }

// Overlaps reports whether two sets share an address.
func (a Addresses) Overlaps(b Addresses) bool { return a.set.Overlaps(&b.set) }

// Peers is the other end of a flow. Pods are known by their labels, nodes as nodes, and the rest by address.
type Peers struct {
	Pods    Pods
	Nodes   Nodes
	Outside Addresses
}

func (p Peers) empty() bool { return len(p.Pods) == 0 && p.Nodes == 0 && p.Outside.Empty() }

func (p Peers) overlaps(other Peers) bool {
	return p.Nodes&other.Nodes != 0 || p.Pods.overlaps(other.Pods) || p.Outside.Overlaps(other.Outside)
}

// Or returns the union.
func (p Peers) Or(other Peers) Peers {
	return Peers{p.Pods.Or(other.Pods), p.Nodes | other.Nodes, p.Outside.Or(other.Outside)}
}

// And returns the intersection.
func (p Peers) And(other Peers) (Peers, error) {
	pods, err := p.Pods.And(other.Pods)
	return Peers{pods, p.Nodes & other.Nodes, p.Outside.And(other.Outside)}, err
}

// Minus returns the difference.
func (p Peers) Minus(other Peers) (Peers, error) {
	pods, err := p.Pods.Minus(other.Pods)
	return Peers{pods, p.Nodes &^ other.Nodes, p.Outside.Minus(other.Outside)}, err
}

func (p Peers) equal(other Peers) bool {
	return p.Nodes == other.Nodes && slices.EqualFunc(p.Pods, other.Pods, Term.Equal) && p.Outside.Equal(other.Outside)
}

// Box is a set of flows: every combination of a subject pod, a peer and a port.
type Box struct {
	Subject Term
	Peers   Peers
	Traffic Traffic
	// PortName, if set, limits the box to the destination's port of that name. Traffic then holds whole protocols.
	PortName string
	// Rule is where the box comes from.
	Rule *Rule
}

// Boxes returns a box for each term of the subject, unless it would be empty.
func Boxes(subject Pods, peers Peers, traffic Traffic, portName string) []Box {
	var boxes []Box
	for _, term := range subject {
		if !peers.empty() && len(traffic) > 0 {
			boxes = append(boxes, Box{Subject: term, Peers: peers, Traffic: traffic, PortName: portName})
		}
	}
	return boxes
}

func (b Box) overlaps(other Box) bool {
	return b.Subject.overlaps(other.Subject) && b.Traffic.overlaps(other.Traffic) && b.Peers.overlaps(other.Peers)
}

// and returns the intersection. The boxes must overlap, and other must have no named port.
func (b Box) and(other Box) (_ Box, err error) {
	b.Subject, _ = b.Subject.with(other.Subject...)
	b.Traffic = b.Traffic.And(other.Traffic)
	b.Peers, err = b.Peers.And(other.Peers)
	return b, err
}

// minus returns the difference as disjoint boxes. The boxes must overlap, and other must have no named port.
func (b Box) minus(other Box) ([]Box, error) {
	common, err := b.and(other)
	peers, peersErr := b.Peers.Minus(other.Peers)
	pieces := slices.Concat(
		Boxes(b.Subject.minus(other.Subject), b.Peers, b.Traffic, b.PortName),
		Boxes(Pods{common.Subject}, peers, b.Traffic, b.PortName),
		Boxes(Pods{common.Subject}, common.Peers, b.Traffic.Minus(other.Traffic), b.PortName))
	for i := range pieces {
		pieces[i].Rule = b.Rule
	}
	return pieces, cmp.Or(err, peersErr)
}

// join returns the union of two boxes of one rule, if that is a box.
func (b Box) join(other Box) (Box, bool) {
	if b.Rule != other.Rule || b.PortName != other.PortName {
		return b, false
	}
	subject, peers, traffic := b.Subject.Equal(other.Subject), b.Peers.equal(other.Peers), slices.Equal(b.Traffic, other.Traffic)
	joined := true
	switch {
	case subject && peers:
		b.Traffic = b.Traffic.Or(other.Traffic...)
	case subject && traffic:
		b.Peers = b.Peers.Or(other.Peers)
	case peers && traffic:
		b.Subject, joined = b.Subject.join(other.Subject)
	default:
		joined = false
	}
	return b, joined
}

// mergeBoxes returns the same flows in fewer boxes.
func mergeBoxes(boxes []Box) []Box {
	var kept []Box
	for _, box := range boxes {
		for i := 0; i < len(kept); i++ {
			if joined, ok := kept[i].join(box); ok {
				box, kept, i = joined, slices.Delete(kept, i, i+1), -1
			}
		}
		kept = append(kept, box)
	}
	return kept
}
