package nodeagent

import (
	"context"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// spareDirectRoutes exempts from steering the old addresses that the node reaches without a tunnel, as in a BGP mesh.
// Such connections have the node's own address for their source, and Cilium sends no reply to that through its tunnel.
// TCP connections are cut if only their requests take it.
func (a *agent) spareDirectRoutes(host netlink.Link) error {
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	podCIDRs, tunnels := slices.Concat(a.job.Old, a.job.New), map[int]bool{}
	for _, found := range addresses {
		if address, _ := netipx.FromStdIP(found.IP); contains(podCIDRs, address) {
			tunnels[found.LinkIndex] = true
		}
	}
	direct := func(route netlink.Route) bool { return route.Gw != nil && !tunnels[route.LinkIndex] }
	for _, cidr := range a.job.Old {
		routes, err := routesWithin(cidr, unix.RT_TABLE_MAIN)
		if err != nil {
			return err
		}
		for _, borrowed := range exceptions(routes, direct) {
			if err := a.addSteeringRoute(borrowed, host); err != nil {
				return err
			}
		}
	}
	return a.copyRoutes(unix.RT_TABLE_MAIN, steeringTable, direct)
}

// exceptions returns the parts of the direct routes' blocks that lie elsewhere: a node may borrow addresses from another's block.
func exceptions(routes []netlink.Route, direct func(netlink.Route) bool) (found []netip.Prefix) {
	blocks := map[netip.Prefix]bool{}
	for _, route := range routes {
		if direct(route) {
			blocks[destination(route)] = true
		}
	}
	for _, route := range routes {
		to := destination(route)
		for bits := range to.Bits() {
			if !direct(route) && blocks[netip.PrefixFrom(to.Addr(), bits).Masked()] {
				found = append(found, to)
			}
		}
	}
	return found
}

// settleDirectRoutes asks for the pods only if a route was spared, since Cilium's agent goes through all addresses of the cluster for that.
func (a *agent) settleDirectRoutes(ctx context.Context) error {
	for _, cidr := range a.job.Old {
		spared, err := routesWithin(cidr, steeringTable)
		if err != nil {
			return err
		}
		if len(spared) == 0 {
			continue
		}
		pods, err := a.api.podsIn(ctx, a.job.Old)
		if err != nil {
			return err
		}
		return a.leaveDirectRoutes(pods)
	}
	return nil
}

// leaveDirectRoutes puts the spared routes where the old plugin's were, as far as they lead to one of the pods.
func (a *agent) leaveDirectRoutes(pods []netip.Addr) error {
	slices.SortFunc(pods, netip.Addr.Compare)
	return a.copyRoutes(steeringTable, unix.RT_TABLE_MAIN, func(route netlink.Route) bool {
		block := destination(route)
		next, _ := slices.BinarySearchFunc(pods, block.Addr(), netip.Addr.Compare)
		return next < len(pods) && block.Contains(pods[next])
	})
}
