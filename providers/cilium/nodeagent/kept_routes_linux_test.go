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

func TestKeptRoutesOverruleCiliumsUntilTheyAreDropped(t *testing.T) {
	for _, family := range []struct{ pool, block, own string }{
		{"10.244.0.0/16", "10.244.7.0/26", "10.244.1.1/32"}, {"fd00:244::/56", "fd00:244:0:7::/122", "fd00:244:0:1::1/128"},
	} {
		t.Run(family.pool, func(t *testing.T) {
			netnstest.Enter(t)
			calico := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "calico"}, PeerName: "cilium"}
			netnstest.Must(t, netlink.LinkAdd(calico))
			cilium, err := netlink.LinkByName("cilium")
			netnstest.Must(t, err, netlink.LinkSetUp(calico), netlink.LinkSetUp(cilium))
			block := netip.MustParsePrefix(family.block)
			tunnel := block.Addr()
			expectWay := func(when string, link netlink.Link) {
				t.Helper()
				if found, err := netlink.RouteGet(tunnel.AsSlice()); err != nil || found[0].LinkIndex != link.Attrs().Index {
					t.Errorf("%s, the route is %v (%v), want one through %s", when, found, err, link.Attrs().Name)
				}
			}
			netnstest.Must(t, netlink.AddrAdd(calico, &netlink.Addr{IPNet: netipx.PrefixIPNet(netip.MustParsePrefix(family.own)), Flags: unix.IFA_F_NODAD}),
				netlink.RouteAdd(&netlink.Route{Dst: netipx.PrefixIPNet(block), Gw: tunnel.AsSlice(), LinkIndex: calico.Index, Flags: unix.RTNH_F_ONLINK}))

			a := &agent{job: inplace.Job{Old: []netip.Prefix{netip.MustParsePrefix(family.pool)}}}
			netnstest.Must(t, a.keepRoutes(), a.keepRoutes(), netlink.RouteAdd(&netlink.Route{Dst: single(tunnel), LinkIndex: cilium.Attrs().Index}))
			expectWay("while they are kept", calico)
			netnstest.Must(t, a.dropTable(keptTable), a.dropTable(keptTable))
			expectWay("afterwards", cilium)
			if left, err := routesWithin(a.job.Old[0], keptTable); err != nil || len(left) > 0 {
				t.Errorf("%v are left (%v)", left, err)
			}
		})
	}
}
