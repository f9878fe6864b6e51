// Package bgp is what a cluster's nodes say to routers, in no plugin's terms.
package bgp

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Port is BGP's own.
const Port = 179

// Setup is every session with a peer outside the cluster.
type Setup struct {
	// Groups never share a node.
	Groups []Group
	// Nodes are those that are known and have a peer, sorted by name.
	Nodes []Node
	// Sources name the objects that the peers come from.
	Sources []string
	// Unsent is what would be announced, where files say that and name no peer.
	Unsent []Announcement
	// RoutesFromPeers is true if a node learns the way to other nodes' pods only over these sessions.
	RoutesFromPeers bool
	// Interruptions are the objects whose handover withdraws routes that nothing else announces meanwhile.
	Interruptions []Remark
	Report
}

// Group is nodes that have the same peers.
type Group struct {
	Selector metav1.LabelSelector
	AS       uint32
	Peers    []Peer
}

// Node is what one node has of its own. AS is 0 if its group's holds.
type Node struct {
	Name      string
	AS        uint32
	Addresses []netip.Addr
	Peers     []Peer
}

// Peer is the far end of a session, and how it is spoken to.
type Peer struct {
	Name    string
	Address netip.AddrPort
	// LocalAS is 0 if the node's own holds.
	AS, LocalAS uint32
	// FromNodeAddress is false where the kernel chooses the source address.
	FromNodeAddress        bool
	Password               *SecretKey
	RestartTime, KeepAlive time.Duration
	Announce               []Announcement
}

// SecretKey says where a password is kept. The password itself is read only as it is copied.
type SecretKey struct{ Namespace, Name, Key string }

// Subject is what an announcement is of.
type Subject string

// The subjects.
const (
	Pods           Subject = "pods"
	ClusterIP      Subject = "ClusterIP"
	ExternalIP     Subject = "ExternalIP"
	LoadBalancerIP Subject = "LoadBalancerIP"
)

// Announcement is routes of one subject.
type Announcement struct {
	Of Subject
	// Range is announced as prefixes of Length. For pods it is the old range, and tells only the family.
	Range  netip.Prefix
	Length int
	// Namespace and Services, if set, name the only Services that it is of.
	Namespace   string
	Services    []string
	Communities []string
}

// Announces reports whether the peer is told of the subject.
func (p Peer) Announces(subject Subject) bool {
	return slices.ContainsFunc(p.Announce, func(a Announcement) bool { return a.Of == subject })
}

// PeersOf returns a node's peers.
func (s Setup) PeersOf(node *corev1.Node) []Peer {
	if i, found := slices.BinarySearchFunc(s.Nodes, node.Name, func(n Node, name string) int { return cmp.Compare(n.Name, name) }); found {
		return s.Nodes[i].Peers
	}
	return nil
}

// Peers returns those of every group, so a peer may come more than once.
func (s Setup) Peers() (all []Peer) {
	for _, group := range s.Groups {
		all = append(all, group.Peers...)
	}
	return all
}

// AnnouncesPods reports whether any peer is told of the pods in the address's family.
func (s Setup) AnnouncesPods(family netip.Addr) bool {
	return slices.ContainsFunc(s.Peers(), func(p Peer) bool { return p.Address.Addr().Is4() == family.Is4() && p.Announces(Pods) })
}

// String names the peer for people.
func (p Peer) String() string { return fmt.Sprintf("%s (%s)", p.Address.Addr(), p.Name) }
