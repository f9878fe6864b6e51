package plan

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
)

// searchOrder starts beside the range that most clusters use, since firewalls often allow its
// neighbours, and leaves out 172.17.0.0/16, which Docker takes on any machine it is installed on.
var searchOrder = []netip.Prefix{
	netip.MustParsePrefix("10.244.0.0/14"),
	netip.MustParsePrefix("10.192.0.0/10"),
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.24.0.0/13"),
	netip.MustParsePrefix("172.20.0.0/14"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("192.168.0.0/16"),
}

// unusable are the ranges that no pod may have.
var unusable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/3"),
}

// ParseRanges reads the pod ranges that a user gave.
func ParseRanges(texts []string) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, text := range texts {
		cidr, err := netip.ParsePrefix(text)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q is not a range such as 10.245.0.0/16", text)
		case cidr != cidr.Masked():
			return nil, fmt.Errorf("%s has host bits set; did you mean %s", cidr, cidr.Masked())
		case slices.ContainsFunc(unusable, cidr.Overlaps):
			return nil, fmt.Errorf("%s holds reserved addresses; give a private range", cidr)
		case slices.ContainsFunc(ranges, cidr.Overlaps):
			return nil, fmt.Errorf("%s overlaps another range given; give each address once", cidr)
		}
		ranges = append(ranges, cidr)
	}
	return ranges, nil
}

// NodeBits returns the prefix length of a node's block. The block has room for twice the node's
// pods, because an address is not reused at once.
func NodeBits(maxPods int) int {
	return min(24, 32-bits.Len(uint(2*max(maxPods, 1)-1)))
}

// Blocks returns how many nodes the IPv4 ranges can serve.
func Blocks(ranges []netip.Prefix, nodeBits int) int {
	blocks := 0
	for _, cidr := range ranges {
		if cidr.Addr().Is4() && cidr.Bits() <= nodeBits {
			blocks += 1 << (nodeBits - cidr.Bits())
		}
	}
	return blocks
}

// FreeRange finds a range, /16 or larger, that avoids all taken ones and lets the cluster double.
func FreeRange(taken []netip.Prefix, nodes, nodeBits int) (netip.Prefix, bool) {
	size := min(16, nodeBits-bits.Len(uint(2*max(nodes, 1)-1)))
	for _, space := range searchOrder {
		if size < space.Bits() {
			continue
		}
		first := binary.BigEndian.Uint32(space.Addr().AsSlice())
		for i := range uint32(1) << (size - space.Bits()) {
			var address [4]byte
			binary.BigEndian.PutUint32(address[:], first+i<<(32-size))
			candidate := netip.PrefixFrom(netip.AddrFrom4(address), size)
			if !slices.ContainsFunc(taken, candidate.Overlaps) {
				return candidate, true
			}
		}
	}
	return netip.Prefix{}, false
}

// Covers reports whether the part lies wholly within the whole.
func Covers(whole, part netip.Prefix) bool {
	return whole.Bits() <= part.Bits() && whole.Contains(part.Addr())
}
