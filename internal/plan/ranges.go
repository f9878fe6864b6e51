package plan

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Family is one of the two address families.
type Family = corev1.IPFamily

// The families.
const (
	IPv4 = corev1.IPv4Protocol
	IPv6 = corev1.IPv6Protocol
)

// FamilyOf returns an address's family.
func FamilyOf(address netip.Addr) Family {
	if address.Is6() {
		return IPv6
	}
	return IPv4
}

// MostBlockBits6 is how much shorter an IPv6 range may be than a node's block. Kubernetes' allocator, which Cilium uses too, keeps a bitmap.
const MostBlockBits6 = 16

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
	netip.MustParsePrefix("::/8"),
	netip.MustParsePrefix("fe80::/10"),
	netip.MustParsePrefix("ff00::/8"),
}

// Private reports whether a range is one that anyone may use, as those that FreeRange finds are.
func Private(cidr netip.Prefix) bool {
	return cidr.Addr().IsPrivate() || slices.ContainsFunc(searchOrder, cidr.Overlaps)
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

// Blocks returns how many nodes the network can serve, in the family that has least room.
func (n Network) Blocks() int {
	blocks := map[Family]int{IPv4: 0}
	for _, cidr := range n.CIDRs {
		held := 0
		if spare := n.BlockBits(cidr) - cidr.Bits(); spare >= 0 {
			held = 1 << min(30, spare)
		}
		blocks[FamilyOf(cidr.Addr())] += held
	}
	return slices.Min(slices.Collect(maps.Values(blocks)))
}

// rangeBits returns the length of a range, /16 or larger, that lets the cluster double.
func rangeBits(nodes, nodeBits int) int { return min(16, nodeBits-bits.Len(uint(2*max(nodes, 1)-1))) }

// FreeRange finds a range that avoids all taken ones.
func FreeRange(taken []netip.Prefix, nodes, nodeBits int) (netip.Prefix, bool) {
	return firstFree(searchOrder, taken, rangeBits(nodes, nodeBits))
}

// FreeRangeBeside is FreeRange among the neighbours of another range, so that one CIDR can cover the two and little else.
func FreeRangeBeside(other netip.Prefix, taken []netip.Prefix, nodes, nodeBits int) (netip.Prefix, bool) {
	size := rangeBits(nodes, nodeBits)
	both := netip.PrefixFrom(other.Addr(), min(other.Bits(), size)-1).Masked()
	if !slices.ContainsFunc(searchOrder, func(space netip.Prefix) bool { return Covers(space, both) }) {
		return netip.Prefix{}, false
	}
	return firstFree([]netip.Prefix{both}, append(slices.Clone(taken), other), size)
}

func firstFree(spaces, taken []netip.Prefix, size int) (netip.Prefix, bool) {
	for _, space := range spaces {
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

// FreeRange6 finds a range of unique local addresses that avoids all taken ones, as large as the allocator takes.
func FreeRange6(taken []netip.Prefix, nodeBits int) (netip.Prefix, bool) {
	for i := range 1 << 16 {
		address := [16]byte{0xfd}
		binary.BigEndian.PutUint16(address[2:], uint16(0x245+i))
		candidate := netip.PrefixFrom(netip.AddrFrom16(address), nodeBits-MostBlockBits6).Masked()
		if !slices.ContainsFunc(taken, candidate.Overlaps) {
			return candidate, true
		}
	}
	return netip.Prefix{}, false
}

// Covers reports whether the part lies wholly within the whole.
func Covers(whole, part netip.Prefix) bool {
	return whole.Bits() <= part.Bits() && whole.Contains(part.Addr())
}

// Supernet returns the smallest range that covers all of the ranges, which must be of one family and at least one.
func Supernet(ranges []netip.Prefix) netip.Prefix {
	whole := ranges[0]
	for _, cidr := range ranges {
		for whole.Bits() > 0 && !Covers(whole, cidr) {
			whole = netip.PrefixFrom(whole.Addr(), whole.Bits()-1).Masked()
		}
	}
	return whole
}
