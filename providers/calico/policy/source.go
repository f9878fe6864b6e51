package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/inventory"
	model "example.com/cni-migrate/internal/policy"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/detect"
	"example.com/cni-migrate/providers/calico/internal/ruleset"
	"example.com/cni-migrate/providers/calico/internal/side"
)

// Source is the policies of a Calico that the cluster leaves.
type Source struct{ enforcer }

// NewSource returns them.
func NewSource(s side.Calico) Source { return Source{enforcer{s}} }

// Read returns all the policies that Calico enforces.
func (s Source) Read(inv *inventory.Inventory) (*model.Set, error) {
	found, err := detect.Find(inv)
	if err != nil {
		return nil, err
	}
	in := ruleset.Input{Inventory: inv, Objects: found.Objects}
	_, in.Minor = found.Version()
	// A pool that is only Calico's default says too little to judge CIDRs by.
	declared := found.DeclaresPodCIDR()
	for _, pool := range found.Pools {
		if cidr, err := netip.ParsePrefix(pool.Spec.CIDR); err == nil && detect.ServesPods(pool) && (!found.Assumed || declared) {
			in.Pools = append(in.Pools, cidr.Masked())
		}
	}
	// The pods of Canal have Flannel's addresses, whatever pools there are.
	if found.IsCanal() && s.side.Own != nil {
		in.Pools, declared = s.side.Own.CIDRs, false
	}
	for resource, objects := range inv.Custom {
		if resource.Group == calico.AdminPolicyGroup {
			in.Admin = append(in.Admin, objects...)
		}
	}
	set, err := ruleset.Read(in)
	if err != nil {
		return nil, err
	}
	// An empty list must not pass for a cluster with no policies.
	if found.UsesEtcd() && inv.Files == nil {
		unseen := &model.Policy{Kind: "datastore", Name: "etcd"}
		unseen.Fail(model.Refusal{Reason: "its policies cannot be seen in the Kubernetes API",
			Remedy: "save them with calicoctl, and pass them with -f"})
		set.Tiers[0].Policies = append(set.Tiers[0].Policies, unseen)
	}
	if found.Assumed && declared {
		set.Assume("the files hold no IPPool, so the pod CIDR is taken to be the one declared, %s", fmt.Sprint(in.Pools))
	}
	for _, other := range found.ObjectsOf(func(r schema.GroupResource) bool {
		return strings.HasSuffix(r.Group, calico.ViewGroup) && !slices.Contains(detect.CheckedResources, r.Resource) &&
			!strings.HasPrefix(r.Resource, "staged")
	}) {
		set.Skipped = append(set.Skipped, other.Object+" is neither network policy nor BGP, and is not translated")
	}
	slices.Sort(set.Skipped)
	return set, nil
}
