//go:build lab

package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
)

var (
	ciliumOnHost  = regexp.MustCompile(`(?i)cilium|lxc|cni-migrate|04-calico|^(route|address) .*10\.245\.`)
	flannelOnHost = regexp.MustCompile(`(?i)flannel|cni0|cni-migrate|^(route|address) .*10\.244\.`)
)

// towardCalico returns the lab with the product set to leave Cilium. replace are edits to the manifest, as old and new text.
func (r realLab) towardCalico(replace ...string) realLab {
	manifest, err := r.CalicoManifest()
	must(r.t, err)
	r.install = []string{"--from", "cilium", "--to", "calico", "--manifest", writeFile(r.t, "calico.yaml", strings.NewReplacer(replace...).Replace(manifest))}
	return r
}

func TestLabGoesThereAndBack(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.VXLAN})
	for _, way := range []realLab{r, r.towardCalico()} {
		way.succeeds(way.start()...)
		way.succeeds("cleanup", "--yes")
		must(t, r.witness.CheckHostPort(t.Context()))
	}
	r.expectNoLossAtAll("Calico to Cilium to Calico")
	r.expectMoves(2)
	r.expectNothingOf(ciliumLeftovers, ciliumOnHost)
	same(t, "Cilium's CRDs", "", ciliumLeftovers.FindString(r.kubectl("get", "crds", "--output=name")))
}

// TestLabLeavesStockCiliumAndRollsBack has a Cilium that owns the CNI directory and the packet marks, as one does by default.
func TestLabLeavesStockCiliumAndRollsBack(t *testing.T) {
	stock := startLab(t, lab.Options{Mode: lab.Cilium})
	before, err := stock.look(t.Context())
	must(t, err)
	r := stock.towardCalico()
	r.launch(r.start()...).expect(3, "calico-host-ports", "shop/edge")
	r = stock.towardCalico(`"name": "k8s-pod-network"`, `"name": "portmap"`)
	r.launch(r.start("--stop-after", "1")...).expect(3, "bridge-outlives-command")
	r.succeeds(r.start()...)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.succeeds("rollback", "--yes")
	r.expectNoLossAtAll("start and a rollback")
	r.expectMoves(2)
	must(t, r.witness.CheckHostPort(t.Context()))
	becomes(t, "the picture from before", before, r.look)
}

// TestLabOutlivesAnUpgradeOfCilium has no witness: the upgrade itself takes the networks apart.
func TestLabOutlivesAnUpgradeOfCilium(t *testing.T) {
	r := startQuietLab(t, lab.Options{Mode: lab.Cilium, Nodes: 2}).towardCalico()
	// A node's first pod changes the host for good: the runtime makes /var/lib/cni. CoreDNS alone may leave a node empty.
	must(t, r.Apply(t.Context(), role("default", "resident", "default")))
	r.kubectl("--namespace=default", "rollout", "status", "daemonset/resident", "--timeout=5m")
	before, err := r.look(t.Context())
	must(t, err)
	upgrade := func() {
		must(t, r.DeployCilium(t.Context()))
		r.kubectl("--namespace=kube-system", "rollout", "status", "daemonset/cilium", "--timeout=5m")
		eventually(t, "the agent to rename Calico's list", func(ctx context.Context) error {
			_, err := r.On(ctx, "n1", "test", "-e", "/etc/cni/net.d/10-calico.conflist.cilium_bak")
			return err
		})
	}
	r.succeeds(r.start("--stop-after", "1", "--waive", "bridge-outlives-command")...)
	upgrade()
	r.succeeds("resume")
	same(t, "the phase", "migrated", r.status().Phase)
	upgrade()
	r.succeeds("rollback", "--yes")
	becomes(t, "the picture from before", before, r.look)
}

func TestLabLeavesFlannel(t *testing.T) { leaveFlannel(t, "iptables") }

// TestLabLeavesFlannelWithNFTables has Flannel and kube-proxy as Talos sets them up.
func TestLabLeavesFlannelWithNFTables(t *testing.T) { leaveFlannel(t, "nftables") }

func leaveFlannel(t *testing.T, mode string) {
	r := startLab(t, lab.Options{Mode: lab.Flannel, ProxyMode: mode})
	r.install = append(r.install, "--from", "flannel")
	before, err := r.look(t.Context())
	must(t, err)
	r.launch(r.start("--stop-after", "1")...).expect(0, "dormant-policies", "shop/kiosk", "shop/web")
	r.succeeds("rollback", "--yes")
	r.expectNoLoss("one node and a rollback")
	becomes(t, "the picture from before", before, r.look)
	for _, node := range r.Nodes() {
		same(t, "the addresses taken on "+node, r.on(node, "bash", "-c", "ip -oneline link show master cni0 | wc -l"),
			r.on(node, "bash", "-c", "find /var/lib/cni/networks/cbr0 -name '10.*' | wc -l"))
	}

	r.witness.Reset()
	r.succeeds(r.start()...)
	r.expectNoLoss("start")
	r.expectMoves(1)
	r.witness.Enforce()
	r.succeeds("cleanup", "--yes")
	r.expectNoLossAtAll("cleanup, with policy enforced")
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingOf(flannelLeftovers, flannelOnHost)
}
