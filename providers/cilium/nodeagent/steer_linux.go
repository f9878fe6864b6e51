package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"example.com/cni-migrate/internal/netfilter"
	"example.com/cni-migrate/providers/cilium/internal/agents"
)

const (
	// steeringTable overrules the old plugin's routes, which it would put back if they were deleted.
	steeringTable = 28013
	routeTime     = time.Minute
	forever       = math.MaxUint32
)

// steer has the node reach old addresses through Cilium instead of the old plugin's tunnel, with its open connections.
// The node's own old addresses go onto the loopback link too, to outlive that tunnel.
func (a *agent) steer(ctx context.Context) error {
	host, err := netlink.LinkByName(agents.HostLink)
	if err != nil {
		return err
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := awaitRoutes(ctx, host, a.job.Await); err != nil {
		return err
	}
	if err := a.api.awaitNodesOf(ctx, a.job.Await); err != nil {
		return err
	}
	for _, address := range a.job.Own {
		// With this scope, no new IPv4 connection to another host takes it for its source. Being deprecated does so for IPv6.
		kept := &netlink.Addr{IPNet: single(address), Scope: unix.RT_SCOPE_HOST, ValidLft: forever}
		if err := netlink.AddrReplace(loopback, kept); err != nil {
			return fmt.Errorf("keep the address %s: %w", address, err)
		}
	}
	if err := a.spareDirectRoutes(host); err != nil {
		return err
	}
	if err := a.table.Reroute(a.job.Old, func() error { return a.routeThrough(host) }); err != nil {
		return err
	}
	return a.dropTable(keptTable)
}

// settle removes what Cilium's own route for the old addresses makes needless. It reports whether the node keeps old
// addresses of its own, since an open connection has one.
func (a *agent) settle(ctx context.Context) (kept bool, err error) {
	if err := a.settleDirectRoutes(ctx); err != nil {
		return false, err
	}
	all, err := a.ledger.all()
	for _, known := range all {
		err = errors.Join(err, a.forget(known))
	}
	if err := errors.Join(err, a.dropTable(keptTable), a.dropTable(steeringTable), os.RemoveAll(a.ledger.directory)); err != nil {
		return false, err
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return false, err
	}
	addresses, err := netlink.AddrList(loopback, netlink.FAMILY_ALL)
	for _, found := range addresses {
		address, _ := netipx.FromStdIP(found.IP)
		if !contains(a.job.Old, address) {
			continue
		}
		flows, listErr := a.table.List(func(flow netfilter.Flow) bool {
			return !flow.Closed() && flow.Answered && flow.Reply.Destination.Addr() == address
		})
		if err = errors.Join(err, listErr); listErr == nil && len(flows) == 0 {
			err = errors.Join(err, netlink.AddrDel(loopback, &found))
		}
		kept = kept || len(flows) > 0
	}
	return kept, err
}

func (a *agent) routeThrough(host netlink.Link) error {
	for _, cidr := range a.job.Old {
		if err := a.addSteeringRoute(cidr, host); err != nil {
			return err
		}
		if err := ignore(netlink.RuleAdd(ruleFor(cidr, steeringTable)), unix.EEXIST); err != nil {
			return fmt.Errorf("add the rule for %s: %w", cidr, err)
		}
	}
	return nil
}

func (a *agent) addSteeringRoute(to netip.Prefix, host netlink.Link) error {
	source, err := addressOn(host, inFamily(a.job.New, to.Addr()))
	if err != nil {
		return err
	}
	if err := netlink.RouteReplace(&netlink.Route{Table: steeringTable, Dst: netipx.PrefixIPNet(to), LinkIndex: host.Attrs().Index, Src: source}); err != nil {
		return fmt.Errorf("route %s through Cilium: %w", to, err)
	}
	return nil
}

func addressOn(link netlink.Link, within []netip.Prefix) ([]byte, error) {
	addresses, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	for _, found := range addresses {
		if address, _ := netipx.FromStdIP(found.IP); contains(within, address) {
			return address.AsSlice(), nil
		}
	}
	return nil, errors.Join(err, fmt.Errorf("%s has no address in %v", link.Attrs().Name, within))
}

// ruleFor sends a CIDR to one of our tables, whose number is also the rule's priority.
func ruleFor(cidr netip.Prefix, table int) *netlink.Rule {
	rule := netlink.NewRule()
	rule.Dst, rule.Table, rule.Priority = netipx.PrefixIPNet(cidr), table, table
	return rule
}

// awaitRoutes waits until Cilium's agent has learned which node has each of the addresses.
func awaitRoutes(ctx context.Context, host netlink.Link, addresses []netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, routeTime)
	defer cancel()
	changes := make(chan netlink.RouteUpdate, 1024)
	if err := netlink.RouteSubscribeWithOptions(changes, ctx.Done(), netlink.RouteSubscribeOptions{ListExisting: true}); err != nil {
		return err
	}
	for missing := slices.Clone(addresses); len(missing) > 0; {
		select {
		case change, open := <-changes:
			if !open {
				return fmt.Errorf("no route of Cilium's to %s has appeared", missing[0])
			}
			missing = slices.DeleteFunc(missing, func(address netip.Addr) bool {
				return change.LinkIndex == host.Attrs().Index && change.Dst.String() == single(address).String()
			})
		case <-ctx.Done():
			return fmt.Errorf("no route of Cilium's to %s has appeared", missing[0])
		}
	}
	return nil
}
