//go:build linux

package main

import (
	"errors"
	"log"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// table holds the copies, and a rule has it asked before the main one.
const table = 77

// routes copies BIRD's routes to other nodes' pods onto tunl0. Only Calico's fork of BIRD puts them there itself.
type routes struct {
	pods    *net.IPNet
	device  int
	current atomic.Pointer[[]netlink.Route]
}

// nodeOf returns the next hop of the narrowest route to the address.
func (r *routes) nodeOf(address netip.Addr) (netip.Addr, bool) {
	if current := r.current.Load(); current != nil {
		for _, route := range *current {
			if route.Dst.Contains(address.AsSlice()) {
				return netip.AddrFromSlice(route.Gw.To4())
			}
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
	for update := range updates {
		if update.Table == table {
			continue
		}
		// Until Felix has brought tunl0 up, it takes no route. Its address then comes as another change.
		if err := r.copy(); err != nil {
			log.Print("copy the routes: ", err)
		}
	}
	return errors.New("the kernel stopped reporting routes")
}

func (r *routes) copy() error {
	wanted, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: unix.RTPROT_BIRD}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return err
	}
	copies, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return err
	}
	wanted = slices.DeleteFunc(wanted, func(route netlink.Route) bool { return route.Gw == nil || !r.pods.Contains(route.Dst.IP) })
	slices.SortFunc(wanted, func(a, b netlink.Route) int { return slices.Compare(b.Dst.Mask, a.Dst.Mask) })
	r.current.Store(&wanted)
	for _, route := range wanted {
		err = errors.Join(err, netlink.RouteReplace(&netlink.Route{Table: table, Dst: route.Dst, Gw: route.Gw, LinkIndex: r.device,
			Flags: int(netlink.FLAG_ONLINK)}))
	}
	for _, old := range copies {
		if !slices.ContainsFunc(wanted, func(route netlink.Route) bool { return route.Dst.String() == old.Dst.String() }) {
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
