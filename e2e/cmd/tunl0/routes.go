//go:build linux

package main

import (
	"errors"
	"log"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// table holds the copies, and a rule has it asked before the main one.
const table = 77

// settling is how long a copy outlives its route. When a pool changes, BIRD deletes each route and adds it again about 0.1 ms later.
// Copying that deletion would stretch the gap to the length of two copies.
const settling = 200 * time.Millisecond

// routes copies BIRD's routes to other nodes' pods onto tunl0. Only Calico's fork of BIRD puts them there itself.
type routes struct {
	pods    *net.IPNet
	device  int
	current atomic.Pointer[[]netlink.Route]
}

func (r *routes) known() []netlink.Route {
	if current := r.current.Load(); current != nil {
		return *current
	}
	return nil
}

// nodeOf returns the next hop of the narrowest route to the address.
func (r *routes) nodeOf(address netip.Addr) (netip.Addr, bool) {
	for _, route := range r.known() {
		if route.Dst.Contains(address.AsSlice()) {
			return netip.AddrFromSlice(route.Gw.To4())
		}
	}
	return netip.Addr{}, false
}

// follow copies the routes again at each change that is not its own.
func (r *routes) follow() error {
	updates := make(chan netlink.RouteUpdate, 1000)
	if err := netlink.RouteSubscribeWithOptions(updates, nil, netlink.RouteSubscribeOptions{ListExisting: true}); err != nil {
		return err
	}
	settled := time.NewTimer(settling)
	for {
		var err error
		select {
		case update, open := <-updates:
			if !open {
				return errors.New("the kernel stopped reporting routes")
			}
			if update.Table == table {
				continue
			}
			settled.Reset(settling)
			err = r.copy(r.known())
		case <-settled.C:
			err = r.copy(nil)
		}
		// Until Felix has brought tunl0 up, it takes no route. Its address then comes as another change.
		if err != nil {
			log.Print("copy the routes: ", err)
		}
	}
}

// copy puts BIRD's routes onto tunl0, and those of kept for whose destination BIRD has none.
func (r *routes) copy(kept []netlink.Route) error {
	wanted, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: unix.RTPROT_BIRD}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return err
	}
	copies, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return err
	}
	wanted = slices.DeleteFunc(wanted, func(route netlink.Route) bool { return route.Gw == nil || !r.pods.Contains(route.Dst.IP) })
	isWanted := func(old netlink.Route) bool {
		return slices.ContainsFunc(wanted, func(route netlink.Route) bool { return route.Dst.String() == old.Dst.String() })
	}
	wanted = append(wanted, slices.DeleteFunc(slices.Clone(kept), isWanted)...)
	slices.SortFunc(wanted, func(a, b netlink.Route) int { return slices.Compare(b.Dst.Mask, a.Dst.Mask) })
	r.current.Store(&wanted)
	for _, route := range wanted {
		err = errors.Join(err, netlink.RouteReplace(&netlink.Route{Table: table, Dst: route.Dst, Gw: route.Gw, LinkIndex: r.device,
			Flags: int(netlink.FLAG_ONLINK)}))
	}
	for _, old := range copies {
		if !isWanted(old) {
			err = errors.Join(err, netlink.RouteDel(&old))
		}
	}
	return errors.Join(err, r.keepRule(len(wanted) > 0))
}

// keepRule has the rule go with the last route, so that nothing of the stand-in passes for something that cleanup left.
func (r *routes) keepRule(wanted bool) error {
	rule := netlink.NewRule()
	rule.Priority, rule.Dst, rule.Table = 1000, r.pods, table
	change := netlink.RuleDel
	if wanted {
		change = netlink.RuleAdd
	}
	if err := change(rule); !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
