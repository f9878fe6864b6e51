package nodeagent

import (
	"fmt"
	"net/netip"
	"slices"

	"example.com/cni-migrate/internal/netfilter"
)

// balancer is what Cilium knows of Services.
type balancer interface {
	// service returns the index of a Service's address, or 0 if Cilium leaves that to kube-proxy.
	service(protocol uint8, address netip.AddrPort) uint16
	// backend returns the id of a backend, or 0.
	backend(protocol uint8, address netip.AddrPort) uint32
	// frontend returns the Service's address that an index stands for.
	frontend(index uint16, family netip.Addr) (netip.AddrPort, bool)
}

// carrier works out how one pod's flows go from netfilter to Cilium, and back. It changes nothing.
type carrier struct {
	addresses []netip.Addr
	podCIDRs  []netip.Prefix
	balancer  balancer
}

// seed is an entry that Cilium would have, had it seen the flow begin.
type seed struct {
	key
	service uint16
	backend uint32
}

// carriage is what one flow needs.
type carriage struct {
	seeds []seed
	// peer is the key of the other end's entry, should that be a Cilium pod of this node.
	peer key
	// change is nil if netfilter's entry can stay.
	change *netfilter.Change
	// obstacle says why the flow would not survive.
	obstacle string
}

func (c carrier) owns(end netip.AddrPort) bool { return slices.Contains(c.addresses, end.Addr()) }

func (c carrier) isPod(end netip.AddrPort) bool { return contains(c.podCIDRs, end.Addr()) }

func contains(cidrs []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(cidrs, func(cidr netip.Prefix) bool { return cidr.Contains(address) })
}

func (c carrier) concerns(flow netfilter.Flow) bool {
	return c.owns(flow.Original.Source) || c.owns(flow.Reply.Source)
}

// over returns what a flow of netfilter's needs to go on under Cilium.
func (c carrier) over(flow netfilter.Flow) carriage {
	var result carriage
	if c.owns(flow.Original.Source) {
		result = c.overAsClient(flow)
	} else {
		result = overAsServer(flow)
	}
	switch {
	case flow.Closed():
		result.seeds, result.obstacle = nil, ""
	case flow.Original.Protocol == netfilter.SCTP:
		result.obstacle = "it uses SCTP"
	// A datagram finds its way anew, and an unanswered SYN is sent again.
	case flow.Original.Protocol == netfilter.UDP || !flow.Answered:
		result.obstacle = ""
	}
	if result.change != nil && flow.Closed() {
		result.change.New = netfilter.Flow{}
	}
	return result
}

func overAsServer(flow netfilter.Flow) carriage {
	seen := flow.Reply.Reversed()
	result := carriage{seeds: []seed{{key: key{seen, ingress}}}, peer: key{seen, egress}}
	// The kernel drops a masqueraded flow when its route changes device.
	if flow.Masqueraded() {
		result.change = &netfilter.Change{Old: flow.Original, New: flow}
	}
	return result
}

func (c carrier) overAsClient(flow netfilter.Flow) carriage {
	called, server := flow.Original, flow.Reply.Source
	index := uint16(0)
	if flow.Redirected() {
		index = c.balancer.service(called.Protocol, called.Destination)
	}
	if index == 0 {
		result := carriage{seeds: []seed{{key: key{called, egress}}}, peer: key{flow.Reply.Reversed(), ingress}}
		switch {
		case c.owns(server):
			result = carriage{seeds: append(result.seeds, overAsServer(flow).seeds...), change: overAsServer(flow).change}
		// The replies would come straight from the server, and not through netfilter.
		case flow.Redirected() && !flow.Masqueraded() && c.isPod(server):
			result.obstacle = fmt.Sprintf("kube-proxy translates its connection to %s without masquerading", called.Destination)
		}
		return result
	}

	// Cilium translates the Service's address from now on, so netfilter must no longer.
	direct, backend := flow, c.balancer.backend(called.Protocol, server)
	direct.Original.Destination = server
	result := carriage{peer: key{flow.Reply.Reversed(), ingress}, change: &netfilter.Change{Old: called}}
	switch {
	case c.owns(server):
		result.obstacle = fmt.Sprintf("it is connected to itself through the Service %s", called.Destination)
	case backend == 0:
		result.obstacle = fmt.Sprintf("it is connected to %s, which has left the Service %s", server, called.Destination)
	case flow.Masqueraded() && c.isPod(server):
		result.obstacle = fmt.Sprintf("kube-proxy masquerades its connection to the Service %s", called.Destination)
	default:
		result.seeds = []seed{{key{direct.Original, egress}, index, 0}, {key{called, toService}, index, backend}}
		result.change.New = direct
	}
	return result
}

// ofClient returns a client's entry for a flow to a backend. Of the client's entries for Services, the latest with that backend
// tells which it has called, if any.
func (c carrier) ofClient(tuple netfilter.Tuple, calls map[key]entry) seed {
	var latest entry
	backend := c.balancer.backend(tuple.Protocol, tuple.Destination)
	for k, e := range calls {
		if k.Protocol == tuple.Protocol && k.Source == tuple.Source && e.backend() == backend && e.expiry() > latest.expiry() {
			latest = e
		}
	}
	return seed{key: key{tuple, egress}, service: latest.service()}
}

// back returns the changes with which netfilter takes over a flow of Cilium's. tracked finds netfilter's entry by either direction.
// Unless the server is known to have admitted the flow, its entry must leave that to be judged.
func (c carrier) back(k key, e entry, admitted bool, tracked func(netfilter.Tuple) (netfilter.Flow, bool)) []netfilter.Change {
	flow, found := tracked(k.Tuple)
	peer := k.Destination
	if k.direction == ingress {
		flow, found = tracked(k.Reversed())
		peer = k.Source
	}
	translated := found && (flow.Redirected() || flow.Masqueraded())
	switch {
	// Netfilter has seen all of such a flow. An entry that it lacks would keep a new one from being masqueraded.
	case (translated || !c.isPod(peer)) && (!found || flow.Closed()):
		return nil
	// An entry from before the handover is no use, since netfilter has lost track of its sequence numbers.
	case !translated && admitted:
		flow = netfilter.Established(k.Tuple)
	case !translated:
		flow = netfilter.Unanswered(k.Tuple)
	}
	change := netfilter.Change{Old: flow.Original, New: flow}
	if k.direction == ingress || e.service() == 0 {
		return []netfilter.Change{change}
	}
	service, known := c.balancer.frontend(e.service(), k.Source.Addr())
	if !known || e.flags()&loopback != 0 {
		return nil
	}
	change.New.Original.Destination = service
	return []netfilter.Change{{Old: change.New.Original}, change}
}
