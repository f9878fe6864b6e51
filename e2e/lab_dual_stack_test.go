//go:build lab

package e2e

import (
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
)

// TestLabMigratesDualStack has kube-proxy in nftables mode, and Calico masquerading both families. Its binary is installed from a clone.
func TestLabMigratesDualStack(t *testing.T) {
	installed := fromClone(t)
	r := startLab(t, lab.Options{Mode: lab.VXLAN, DualStack: true, ProxyMode: "nftables"})
	r.binary = installed
	r.succeeds(r.start()...)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.succeeds("cleanup", "--yes")
	r.expectNoLossAtAll("start and cleanup")
	r.expectMoves(1)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingLeft()
	if out := r.succeeds("verify", "--node", "n1").stdout.String(); !strings.Contains(out, "cilium on n1 -> Service of cilium pods over IPv6") {
		t.Errorf("verify printed:\n%s", out)
	}
}
