package nodeagent

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// keptTable is asked after steeringTable, and before the main one.
const keptTable = steeringTable + 1

// keepRoutes copies the routes to old addresses into a table of ours. Cilium's agent adds its route to another node's
// address before its programs know where that is, and they would drop the packets in between.
func (a *agent) keepRoutes() error {
	if err := a.copyRoutes(unix.RT_TABLE_MAIN, keptTable, func(netlink.Route) bool { return true }); err != nil {
		return err
	}
	for _, cidr := range a.job.Old {
		if err := ignore(netlink.RuleAdd(ruleFor(cidr, keptTable)), unix.EEXIST); err != nil {
			return fmt.Errorf("keep the routes to %s: %w", cidr, err)
		}
	}
	return nil
}

// copyRoutes copies the wanted routes to old addresses. The copies lack the old plugin's protocol, by which its routes are removed.
func (a *agent) copyRoutes(from, to int, wanted func(netlink.Route) bool) error {
	for _, cidr := range a.job.Old {
		routes, err := routesWithin(cidr, from)
		if err != nil {
			return err
		}
		for _, route := range routes {
			if !wanted(route) {
				continue
			}
			route.Table, route.Protocol, route.Flags = to, unix.RTPROT_BOOT, route.Flags&unix.RTNH_F_ONLINK
			// A pod's link may go at any moment.
			if err := ignore(netlink.RouteReplace(&route), unix.ENODEV, unix.ENETDOWN); err != nil {
				return fmt.Errorf("keep the route to %s: %w", route.Dst, err)
			}
		}
	}
	return nil
}

// dropTable removes one of our tables, and the rules that lead to it.
func (a *agent) dropTable(table int) (err error) {
	for _, cidr := range a.job.Old {
		routes, listErr := routesWithin(cidr, table)
		err = errors.Join(err, listErr, ignore(netlink.RuleDel(ruleFor(cidr, table)), unix.ENOENT))
		for _, route := range append(routes, netlink.Route{Table: table, Dst: netipx.PrefixIPNet(cidr), Scope: netlink.SCOPE_NOWHERE}) {
			route.Flags = 0
			err = errors.Join(err, ignore(netlink.RouteDel(&route), unix.ESRCH))
		}
	}
	return err
}

// routesWithin returns a table's routes to parts of the CIDR, without its blackholes.
func routesWithin(cidr netip.Prefix, table int) (within []netlink.Route, err error) {
	const attempts = 10
	var all []netlink.Route
	for range attempts {
		all, err = netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: table, Type: unix.RTN_UNICAST}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	for _, route := range all {
		if route.Dst == nil {
			continue
		}
		if to := destination(route); to.Bits() > cidr.Bits() && cidr.Contains(to.Addr()) {
			within = append(within, route)
		}
	}
	return within, err
}

func destination(route netlink.Route) netip.Prefix {
	to, _ := netipx.FromStdIPNet(route.Dst)
	return to
}
