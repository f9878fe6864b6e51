package plan

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestFreeRangeAvoidsAllAndLetsTheClusterDouble(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var taken []netip.Prefix
		for range random.IntN(40) {
			address := netip.AddrFrom4([4]byte{10, byte(random.IntN(256)), byte(random.IntN(256)), 0})
			taken = append(taken, netip.PrefixFrom(address, 10+random.IntN(23)).Masked())
		}
		nodes, nodeBits := 1+random.IntN(5000), NodeBits(10+random.IntN(240))
		free, found := FreeRange(taken, nodes, nodeBits)
		if !found && nodes*2<<(32-nodeBits) <= 1<<22 {
			t.Fatalf("found nothing for %d nodes, although 100.64.0.0/10 is free", nodes)
		}
		if found && (slices.ContainsFunc(taken, free.Overlaps) || Network{CIDRs: []netip.Prefix{free}, NodeBits: nodeBits}.Blocks() < 2*nodes || free != free.Masked()) {
			t.Fatalf("chose %s for %d nodes of /%d beside %v", free, nodes, nodeBits, taken)
		}
	}
}

func TestFreeRange(t *testing.T) {
	for taken, want := range map[string]string{
		"10.244.0.0/16":  "10.245.0.0/16",
		"192.168.0.0/16": "10.244.0.0/16",
		"10.0.0.0/8":     "172.24.0.0/16",
	} {
		if got, _ := FreeRange([]netip.Prefix{netip.MustParsePrefix(taken)}, 3, 24); got.String() != want {
			t.Errorf("beside %s, got %s, want %s", taken, got, want)
		}
	}
}

func TestNodeBits(t *testing.T) {
	for maxPods, want := range map[int]int{0: 24, 110: 24, 128: 24, 129: 23, 250: 23, 500: 22} {
		if got := NodeBits(maxPods); got != want {
			t.Errorf("NodeBits(%d) = %d, want %d", maxPods, got, want)
		}
	}
}

func TestParseRangesRefuses(t *testing.T) {
	for texts, want := range map[string]string{
		"10.245.0.0":                  "is not a range",
		"10.245.0.1/16":               "did you mean 10.245.0.0/16",
		"0.0.0.0/0":                   "reserved",
		"127.1.0.0/16":                "reserved",
		"10.245.0.0/16 10.245.3.0/24": "overlaps another",
	} {
		if _, err := ParseRanges(strings.Fields(texts)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", texts, err, want)
		}
	}
}

func TestWindow(t *testing.T) {
	for window, want := range map[Window]int{"1": 1, "7": 7, "10%": 2, "1%": 1, "100%": 25} {
		if got := window.Of(25); got != want || window.Validate() != nil {
			t.Errorf("%s of 25 is %d (%v), want %d", window, got, window.Validate(), want)
		}
	}
	for _, window := range []Window{"", "0", "-1", "0%", "101%", "1.5", "%", "two"} {
		if window.Validate() == nil {
			t.Errorf("%q was accepted", window)
		}
	}
}
