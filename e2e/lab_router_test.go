//go:build lab

package e2e

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
)

// block is what differs from run to run in a node's share of a pod range.
var block = regexp.MustCompile(`\A(10\.24[45]|fd00:24[45])\S*/(\d+)`)

// expectRoutes compares the router's table with what it should hold, given the plugin of n1, n2 and n3.
func (r realLab) expectRoutes(plugins ...string) {
	r.t.Helper()
	var want []string
	for i, node := range r.Nodes() {
		pods := map[string][]string{"calico": {"10.244/26", "fd00:244/122"}, "cilium": {"10.245/24", "fd00:245/120"}}[plugins[i]]
		for _, prefix := range slices.Concat(pods, r.Families(lab.ServiceCIDR), []string{lab.BalancerCIDR}) {
			want = append(want, prefix+" via "+node)
		}
		want = append(want, lab.ExternalCIDR+" via "+node+" (65000,7)")
	}
	slices.Sort(want)
	becomes(r.t, "the router's table", want, func(ctx context.Context) ([]string, error) {
		routes, err := r.RouterTable(ctx)
		for i := range routes {
			routes[i] = block.ReplaceAllString(routes[i], "$1/$2")
		}
		slices.Sort(routes)
		return routes, err
	})
}

// TestLabHandsOverBGP has a peer and an AS number for each node, in both families, with no mesh and no masquerading.
func TestLabHandsOverBGP(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.Router, DualStack: true})
	r.expectRoutes("calico", "calico", "calico")
	started := r.succeeds(r.start("--waive", "bridge-outlives-command", "--stop-after", "1")...)
	if said := started.stderr.String(); !strings.Contains(said, "10.245.0.0/16, new, as a /24 from each node") || strings.Contains(said, lab.BGPPassword) {
		t.Errorf("start printed:\n%s", said)
	}
	r.expectRoutes("cilium", "calico", "calico")
	r.succeeds("rollback", "--yes", "--node", "n1")
	r.expectRoutes("calico", "calico", "calico")
	r.expectNoLoss("one node, and its rollback")

	r.succeeds("resume")
	r.expectRoutes("cilium", "cilium", "cilium")
	r.succeeds("cleanup", "--yes")
	r.expectNoLossAtAll("one node, its rollback, all nodes and cleanup")
	r.expectRoutes("cilium", "cilium", "cilium")
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingLeft()
}

// TestLabRollsBGPBack leaves the run half-way, where both plugins have sessions and pods.
func TestLabRollsBGPBack(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.Router, DualStack: true, Nodes: 2})
	before, err := r.look(t.Context())
	must(t, err)
	r.succeeds(r.start("--waive", "bridge-outlives-command", "--stop-after", "1")...)
	r.expectRoutes("cilium", "calico")
	r.succeeds("rollback", "--yes")
	r.expectNoLossAtAll("one node, and a whole rollback")
	r.expectRoutes("calico", "calico")
	becomes(t, "the picture from before", before, r.look)
}
