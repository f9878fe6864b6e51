//go:build lab

package e2e

import (
	"os"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
)

// TestLabMigratesBGP gets there the hard way: past Ctrl-C, and past faults that the trial must find.
// Its cluster has Kubespray's traits, and so Felix drops the tunnel's packets unless their marks are cleared.
func TestLabMigratesBGP(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.BGP, Kubespray: true})
	found := r.succeeds(append([]string{"plan", "--inspect-nodes"}, r.install...)...).stdout.String()
	expectPhrases(t, "the plan", found, "Kubespray", "node-without-pod-cidr", "cni-dir-owner", "kube_owner: root", "kube-proxy-ipvs")
	generation := func() string {
		return r.kubectl("-n", "kube-system", "get", "daemonset/calico-node", "-o", "jsonpath={.metadata.generation}")
	}
	unpinned := generation()
	running := r.launch(r.start()...).until("[install-cilium] waiting")
	must(t, running.cmd.Process.Signal(os.Interrupt))
	running.expect(1, "interrupted", `"migrate resume"`)

	owner := func() string { return r.on("n1", "stat", "--format=%u", "/opt/cni/bin") }
	same(t, "the owner of the CNI directory", "0\n", owner())

	t.Log("a firewall drops the new tunnel's full-size packets")
	const drop = "PREROUTING -p udp --dport 8472 -m length --length 1400:65535 -j DROP"
	rule := func(verb, text string) {
		r.on("n2", append([]string{"iptables", "--table=raw", verb}, strings.Fields(text)...)...)
	}
	rule("--insert", drop)
	r.launch("resume").expect(1, "trial: broken path", "on n2", "small packets pass but full-size ones do not")
	r.expectStatus("failed", "pending", "pending", "pending")
	rule("--delete", drop)

	t.Log("a policy opens the port that must be shut")
	must(t, r.Apply(t.Context(), "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open, namespace: cni-migrate}, spec: {podSelector: {}, ingress: [{}]}}"))
	r.launch("verify", "--node", "n3", "--timeout", "40s").expect(1, "a connection that policy forbids was let through")
	r.kubectl("--namespace=cni-migrate", "delete", "networkpolicy/open")

	r.succeeds("resume")
	same(t, "calico-node's generation, with a method that needs no pin", unpinned, generation())
	r.launch("cleanup", "--yes").expect(1, "kube_network_plugin: cni")
	r.succeeds("resume")
	r.expectNoLossAtAll("start and cleanup")
	r.expectMoves(1)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingLeft()
}
