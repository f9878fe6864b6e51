package providers

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/policy"
)

// Policies is a plugin's share in carrying network policy over.
type Policies struct {
	// Read returns all that a source enforces, and Holds reports whether a custom resource is part of that. Read is pure.
	Read  func(*inventory.Inventory) (*policy.Set, error)
	Holds func(schema.GroupResource) bool

	// Dialect returns what a target cannot say.
	Dialect func() (policy.Dialect, error)
	// Write returns a target's objects for a translation, and a lookup of the one that a policy became. It is pure.
	Write func(policy.Translation) (objects []json.RawMessage, name func(*policy.Policy) string)
	// Apply makes the cluster hold those objects, and no others that it made.
	Apply func(context.Context, policy.Translation) error

	// AdmitProbes keeps the user's cluster-wide policies off the probes, or ends that.
	AdmitProbes func(ctx context.Context, admit bool) error
}
