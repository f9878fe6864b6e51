package nodeagent

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"example.com/cni-migrate/internal/inplace"
	"example.com/cni-migrate/internal/netnstest"
)

func linkWith(t *testing.T, name, address string) netlink.Link {
	t.Helper()
	link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: name + "-peer"}
	netnstest.Must(t, netlink.LinkAdd(link))
	peer, err := netlink.LinkByName(link.PeerName)
	own := &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.MustParsePrefix(address)), Flags: unix.IFA_F_NODAD}
	netnstest.Must(t, err, netlink.LinkSetUp(link), netlink.LinkSetUp(peer), netlink.AddrAdd(link, own))
	return link
}

func TestOnlyWhatTookATunnelIsSteered(t *testing.T) {
	for _, family := range []struct {
		old, fresh, uplink, tunnel, host, neighbour string
		blockBits                                   int
		// The first three are in blocks of their own: on a neighbour, behind the tunnel, and on a neighbour but unused.
		// The last is in the first one's block, and on this node.
		near, far, unused, borrowed string
	}{
		{"10.244.0.0/16", "10.245.0.0/16", "192.0.2.1/24", "10.244.1.1/32", "10.245.0.1/32", "192.0.2.2", 26,
			"10.244.2.5", "10.244.3.5", "10.244.4.5", "10.244.2.9"},
		{"fd00:244::/56", "fd00:245::/56", "2001:db8::1/64", "fd00:244:0:1::1/128", "fd00:245::1/128", "2001:db8::2", 122,
			"fd00:244:0:2::5", "fd00:244:0:3::5", "fd00:244:0:4::5", "fd00:244:0:2::9"},
	} {
		t.Run(family.old, func(t *testing.T) {
			netnstest.Enter(t)
			uplink, tunnel, host := linkWith(t, "uplink", family.uplink), linkWith(t, "tunnel", family.tunnel), linkWith(t, "host", family.host)
			address, old := netip.MustParseAddr, netip.MustParsePrefix(family.old)
			near, far, unused, borrowed := address(family.near), address(family.far), address(family.unused), address(family.borrowed)
			toBlock := func(of, gateway netip.Addr, link netlink.Link) netlink.Route {
				return netlink.Route{Dst: netipx.PrefixIPNet(netip.PrefixFrom(of, family.blockBits).Masked()), Gw: gateway.AsSlice(),
					LinkIndex: link.Attrs().Index, Flags: unix.RTNH_F_ONLINK, Protocol: unix.RTPROT_BIRD}
			}
			calicos := []netlink.Route{
				toBlock(near, address(family.neighbour), uplink), toBlock(unused, address(family.neighbour), uplink), toBlock(far, far.Prev(), tunnel),
				{Dst: single(borrowed), LinkIndex: host.Attrs().Index, Priority: behindOldPlugin},
			}
			for _, route := range calicos {
				netnstest.Must(t, netlink.RouteAdd(&route))
			}
			expectWays := func(when string, ways map[netip.Addr]netlink.Link) {
				t.Helper()
				for to, link := range ways {
					if found, err := netlink.RouteGet(to.AsSlice()); err != nil || found[0].LinkIndex != link.Attrs().Index {
						t.Errorf("%s, the route to %s is %v (%v), want one through %s", when, to, found, err, link.Attrs().Name)
					}
				}
			}

			a := &agent{job: inplace.Job{Old: []netip.Prefix{old}, New: []netip.Prefix{netip.MustParsePrefix(family.fresh)}}}
			netnstest.Must(t, a.spareDirectRoutes(host), a.routeThrough(host), a.spareDirectRoutes(host), a.routeThrough(host))
			for _, route := range calicos {
				netnstest.Must(t, netlink.RouteDel(&route))
			}
			expectWays("while steered", map[netip.Addr]netlink.Link{near: uplink, unused: uplink, far: host, borrowed: host})

			netnstest.Must(t, netlink.RouteAdd(&netlink.Route{Dst: netipx.PrefixIPNet(old), LinkIndex: host.Attrs().Index}))
			for range 2 {
				netnstest.Must(t, a.leaveDirectRoutes([]netip.Addr{far, borrowed, near}), a.dropTable(steeringTable))
			}
			expectWays("afterwards", map[netip.Addr]netlink.Link{near: uplink, unused: host, far: host, borrowed: host})
			if left, err := routesWithin(old, steeringTable); err != nil || len(left) > 0 {
				t.Errorf("%v are left (%v)", left, err)
			}
		})
	}
}
