package nodeagent

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/utils/ptr"

	"example.com/cni-migrate/internal/netfilter"
)

const (
	pod, peer, service     = "10.244.1.5:40000", "10.244.2.7:8080", "10.96.0.21:80"
	node, outside, ownPort = "192.0.2.1:50000", "198.51.100.9:443", "10.244.1.5:8080"
)

// oneService has the index 7, and one backend with the id 9.
type oneService struct{}

func (oneService) service(_ uint8, address netip.AddrPort) uint16 {
	return map[string]uint16{service: 7}[address.String()]
}

func (oneService) backend(_ uint8, address netip.AddrPort) uint32 {
	return map[string]uint32{peer: 9, outside: 9, ownPort: 9}[address.String()]
}

func (oneService) frontend(uint16, netip.Addr) (netip.AddrPort, bool) {
	return netip.MustParseAddrPort(service), true
}

var testCarrier = carrier{[]netip.Addr{netip.MustParseAddrPort(pod).Addr()}, []netip.Prefix{netip.MustParsePrefix("10.244.0.0/15")}, oneService{}}

func tcp(from, to string) netfilter.Tuple {
	return netfilter.Tuple{Protocol: netfilter.TCP, Source: netip.MustParseAddrPort(from), Destination: netip.MustParseAddrPort(to)}
}

// flow is a connection as its client sends it, and as its server sees it.
func flow(from, to, seenFrom, seenTo string) netfilter.Flow {
	f := netfilter.Established(tcp(from, to))
	f.Reply = tcp(seenTo, seenFrom)
	return f
}

func describe(f netfilter.Flow) string {
	return fmt.Sprintf("%s>%s as %s>%s", f.Original.Source, f.Original.Destination, f.Reply.Destination, f.Reply.Source)
}

func TestWhatEachKindOfFlowNeedsUnderCilium(t *testing.T) {
	for name, c := range map[string]struct {
		flow netfilter.Flow
		want string
	}{
		"to a pod":       {flow(pod, peer, pod, peer), "0 " + peer + " 0 0"},
		"from a pod":     {flow(peer, ownPort, peer, ownPort), "1 " + ownPort + " 0 0"},
		"to the outside": {flow(pod, outside, node, outside), "0 " + outside + " 0 0"},
		"to a Service": {flow(pod, service, pod, peer),
			"0 " + peer + " 7 0; 4 " + service + " 7 9; tracked " + describe(flow(pod, peer, pod, peer))},
		"to the API server": {flow(pod, service, node, outside),
			"0 " + outside + " 7 0; 4 " + service + " 7 9; tracked " + describe(flow(pod, outside, node, outside))},
		"from a NodePort": {flow(outside, "192.0.2.1:30080", node, ownPort),
			"1 " + ownPort + " 0 0; tracked " + describe(flow(outside, "192.0.2.1:30080", node, ownPort))},
		"to itself":                 {flow(pod, service, node, ownPort), "it is connected to itself"},
		"to a backend that is gone": {flow(pod, service, pod, "10.244.9.9:8080"), "it is connected to 10.244.9.9:8080, which has left"},
		"to a hostPort of its node": {flow(pod, "192.0.2.1:17000", pod, peer), "kube-proxy translates"},
		"with masqueradeAll":        {flow(pod, service, node, peer), "kube-proxy masquerades"},
	} {
		needs := testCarrier.over(c.flow)
		var parts []string
		for _, s := range needs.seeds {
			parts = append(parts, fmt.Sprint(s.direction, " ", s.Destination, " ", s.service, " ", s.backend))
		}
		if needs.change != nil {
			parts = append(parts, "tracked "+describe(needs.change.New))
		}
		if got := strings.Join(parts, "; "); needs.obstacle == "" && got != c.want || !strings.HasPrefix(needs.obstacle+got, c.want) {
			t.Errorf("%s: got %q %q, want %q", name, needs.obstacle, got, c.want)
		}
	}
}

func TestAHandBackGivesNetfilterNoEntryThatItHasLetGo(t *testing.T) {
	masqueraded, closed := flow(pod, outside, node, outside), flow(pod, outside, node, outside)
	closed.TCPState = 7
	for name, c := range map[string]struct {
		to      string
		service uint16
		tracked *netfilter.Flow
		want    string
	}{
		"to a pod":                  {peer, 0, nil, describe(flow(pod, peer, pod, peer))},
		"to a Service":              {peer, 7, nil, describe(flow(pod, service, pod, peer))},
		"to the outside":            {outside, 0, &masqueraded, describe(masqueraded)},
		"to the API server":         {outside, 7, &masqueraded, describe(flow(pod, service, node, outside))},
		"to the outside, forgotten": {outside, 0, nil, ""},
		"to the outside, closed":    {outside, 0, &closed, ""},
	} {
		got := ""
		for _, change := range testCarrier.back(key{tcp(pod, c.to), egress}, openEntry(1, c.service, 0), true, func(netfilter.Tuple) (netfilter.Flow, bool) {
			return ptr.Deref(c.tracked, netfilter.Flow{}), c.tracked != nil
		}) {
			if change.New != (netfilter.Flow{}) {
				got += describe(change.New)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// Felix accepts every packet of a flow that netfilter takes for established.
func TestAHandBackLeavesAFlowToBeJudgedThatMayHaveBeenDenied(t *testing.T) {
	for _, admitted := range []bool{false, true} {
		changes := testCarrier.back(key{tcp(pod, peer), egress}, openEntry(1, 0, 0), admitted,
			func(netfilter.Tuple) (flow netfilter.Flow, found bool) { return flow, false })
		if len(changes) != 1 || changes[0].New.Answered != admitted {
			t.Errorf("admitted %t: got %+v", admitted, changes)
		}
	}
}

func TestKeysHaveTheLayoutOfCiliumsTables(t *testing.T) {
	for want, k := range map[string]key{
		"0af40105" + "0af40207" + "1f90" + "9c40" + "0600": {tcp(pod, peer), egress},
		"0a600015" + "0af40105" + "9c40" + "0050" + "0604": {tcp(pod, service), toService},
	} {
		if got := hex.EncodeToString(k.bytes()); got != want || keyOf(k.bytes()) != k {
			t.Errorf("%v is %s, and read back %v; want %s", k, got, keyOf(k.bytes()), want)
		}
	}
}

func TestALateClientGetsTheServiceThatItCalled(t *testing.T) {
	const otherService = "10.96.0.22:80"
	call := func(from, to string) key { return key{tcp(from, to), toService} }
	for name, c := range map[string]struct {
		calls map[key]entry
		want  uint16
	}{
		"none":                 {nil, 0},
		"one":                  {map[key]entry{call(peer, service): openEntry(100, 7, 9)}, 7},
		"with another backend": {map[key]entry{call(peer, service): openEntry(100, 7, 10)}, 0},
		"by another client":    {map[key]entry{call(node, service): openEntry(100, 7, 9)}, 0},
		"the later of two":     {map[key]entry{call(peer, service): openEntry(100, 7, 9), call(peer, otherService): openEntry(200, 8, 9)}, 8},
	} {
		want := seed{key: key{tcp(peer, ownPort), egress}, service: c.want}
		if got := testCarrier.ofClient(want.Tuple, c.calls); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
