package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"example.com/cni-migrate/e2e/internal/sim"
)

func simulatePeered(t testing.TB, nodes int) simulated {
	s := simulateOn(t, nodes, sim.Peered())
	s.install = append(s.install, "--waive", "bridge-outlives-command")
	s.expectPeers("n1", 3, "")
	return s
}

func (s simulated) expectPeers(node string, calico int, cilium string) {
	s.t.Helper()
	eventually(s.t, "the sessions of "+node, func(context.Context) error {
		if host := s.Hosts()[node]; host.CalicoPeers != calico || host.CiliumPeers != cilium {
			return fmt.Errorf("it has %d of Calico's, and %q of Cilium's", host.CalicoPeers, host.CiliumPeers)
		}
		return nil
	})
}

func TestSimHandsOverBGP(t *testing.T) {
	t.Parallel()
	const both = "198.51.100.1 198.51.100.2"
	s := simulatePeered(t, 2)
	s.launch(s.start("--switch", "all")...).expect(3, "bgp-switch-all")

	t.Log("a node whose routers do not take Cilium goes back to Calico")
	s.ChangeHost("n1", func(host *sim.Host) { host.Shunned = true })
	failed := s.launch(s.start("--on-failure", "rollback-node", "--timeout", "30s")...).
		expect(1, "hand-over-bgp n1", "198.51.100.3 (it is active)", "--waive bgp-session-down", "the node was rolled back")
	s.expectPeers("n1", 3, "")
	s.expectPeers("n2", 2, "")
	s.ChangeHost("n1", func(host *sim.Host) { host.Shunned = false })

	t.Log("a peer that cannot be carried stops the run, and one that can is carried")
	const extra = "apiVersion: crd.projectcalico.org/v1\nkind: BGPPeer\nmetadata: {name: extra}\nspec: {node: n9, peerIP: 198.51.100.9, asNumber: 9"
	s.apply(extra + ", ttlSecurity: 1}")
	s.launch("resume").expect(1, "BGPPeer extra", "TTL security")
	s.apply(extra + "}")
	resumed := s.succeeds("resume")
	s.expectPeers("n1", 0, both+" 198.51.100.3")
	s.expectPeers("n2", 0, both)
	for _, said := range []string{failed.stderr.String(), resumed.stderr.String(), s.succeeds("translate").stdout.String()} {
		if strings.Contains(said, sim.Password) {
			t.Errorf("the password was printed:\n%s", said)
		}
	}

	t.Log("nodes that join get Cilium's sessions, before cleanup and after")
	must(t, s.Join(t.Context(), "n3"))
	s.expectPeers("n3", 0, both)
	must(t, s.AwaitWorkloads(t.Context()))
	if values := s.succeeds("cleanup", "--yes").stdout.String(); !strings.Contains(values, "enableIPv4Masquerade: false") {
		t.Errorf("routed pods are masqueraded:\n%s", values)
	}
	must(t, s.Join(t.Context(), "n9"))
	s.expectPeers("n9", 0, both+" 198.51.100.9")
	s.expectPeers("n1", 0, both+" 198.51.100.3")
}

// TestSimCiliumTakesTheBGPObjects holds a translation that uses every field to Cilium's own CRDs, with their rules.
func TestSimCiliumTakesTheBGPObjects(t *testing.T) {
	t.Parallel()
	s := simulate(t, 1)
	must(t, s.DefineCiliumBGP(t.Context()))
	documents := strings.Split(s.succeeds("translate", "-f", testdata(t, "bgp.yaml")).stdout.String(), "---\n")[1:]
	kinds := map[string]bool{}
	for _, document := range documents {
		var object unstructured.Unstructured
		must(t, yaml.Unmarshal([]byte(document), &object))
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		if _, err := s.Dynamic.Resource(resource).Create(t.Context(), &object, metav1.CreateOptions{FieldValidation: "Strict"}); err != nil {
			t.Errorf("%v:\n%s", err, document)
		}
		kinds[object.GetKind()] = true
	}
	same(t, "the number of kinds", 4, len(kinds))
}
