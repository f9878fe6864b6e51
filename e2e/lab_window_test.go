//go:build lab

package e2e

import (
	"regexp"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
)

var sideBySide = regexp.MustCompile(`\[walk n\d\] (drain|migrated)`)

// TestLabMigratesTwoAtOnce has the binary of a release, and starts with no more than the documented rights.
func TestLabMigratesTwoAtOnce(t *testing.T) {
	released := fromArchive(t)
	r := startLab(t, lab.Options{Mode: lab.VXLAN, Nodes: 4})
	r.binary = released
	limited := r.asOperator(r.Kubeconfig)
	grant(t, r.Client, r.Apply, "plan")
	limited.succeeds("plan")
	grant(t, r.Client, r.Apply, "start")
	underWay, most := 0, 0
	for _, event := range sideBySide.FindAllStringSubmatch(limited.succeeds(r.start("--max-unavailable", "2")...).stderr.String(), -1) {
		underWay += map[string]int{"drain": 1, "migrated": -1}[event[1]]
		most = max(most, underWay)
	}
	same(t, "the most nodes under way", 2, most)
	// The roles name the plugins, and are the user's to take back.
	r.kubectl("delete", "--filename=../docs/rbac")
	r.succeeds("cleanup", "--yes")
	r.expectNoLossAtAll("start and cleanup")
	r.expectMoves(1)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingLeft()
}
