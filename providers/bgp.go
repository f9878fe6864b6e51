package providers

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/bgp"
	"example.com/cni-migrate/internal/inventory"
)

// BGP is a plugin's share in handing the nodes' sessions with routers over.
type BGP struct {
	// Read returns a source's sessions as they were before Share. Write returns a target's objects for them. Both are pure.
	Read  func(*inventory.Inventory) (bgp.Setup, error)
	Write func(bgp.Setup) []json.RawMessage

	// Share has the plugin hold the sessions of the nodes whose turn it is, and of no others.
	Share func(context.Context, bgp.Setup, bgp.Turn) error
	// Unshare undoes Share.
	Unshare func(context.Context, bgp.Setup) error
	// AwaitUp waits until the plugin's sessions with the peers are established on a node.
	AwaitUp func(context.Context, *corev1.Node, []bgp.Peer) error
	// AwaitDown waits until it has let go of them.
	AwaitDown func(context.Context, *corev1.Node, []bgp.Peer) error
}
