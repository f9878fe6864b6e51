//go:build lab

package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/e2e/internal/felix"
	"example.com/cni-migrate/e2e/internal/lab"
)

func role(namespace, app, account string) string {
	return fmt.Sprintf(`
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %s, name: %s}, spec: {selector: {matchLabels: {app: %[2]s}}, template: {
  metadata: {labels: {app: %[2]s, matrix: "yes"}},
  spec: {serviceAccountName: %s, terminationGracePeriodSeconds: 1,
    containers: [{name: main, image: %q, command: [witness, listen, "8080", "9090"], ports: [{name: http, containerPort: 8080}]}]}}}}`, namespace, app, account, lab.WitnessImage)
}

// matrix tries every flow from each role's pods, and returns the verdicts by the names that outlast a move.
// It fails on any that differs from what the evaluator says of Calico.
func (r realLab) matrix(when string, calico *felix.Cluster) map[string]bool {
	r.t.Helper()
	must(r.t, r.AwaitWorkloads(r.t.Context(), ""))
	list, err := r.Client.CoreV1().Pods("").List(r.t.Context(), metav1.ListOptions{LabelSelector: "matrix"})
	must(r.t, err)
	ends := map[string]felix.End{"outside": {Address: netip.MustParseAddr(lab.OutsideAddress)}}
	for _, pod := range list.Items {
		ends[pod.Namespace+"/"+pod.Labels["app"]+"@"+pod.Spec.NodeName] = felix.End{Pod: &pod, Address: netip.MustParseAddr(pod.Status.PodIP)}
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(5)
	verdicts, pairings := map[string]bool{}, map[string]int{}
	for fromName, from := range ends {
		if from.Pod == nil {
			continue
		}
		group.Go(func() error {
			flows, names := map[string]felix.Flow{}, map[string]string{}
			for toName, to := range ends {
				for _, f := range []felix.Flow{{Protocol: "TCP", Port: 8080}, {Protocol: "TCP", Port: 9090}, {Protocol: "UDP", Port: 8080}} {
					if f.From, f.To = from, to; from != to {
						target := fmt.Sprintf("%s/%s:%d", strings.ToLower(f.Protocol), to.Address, f.Port)
						flows[target], names[target] = f, fmt.Sprint(fromName, " to ", toName, " ", f.Protocol, " ", f.Port)
					}
				}
			}
			answered, err := r.Kubectl(r.t.Context(), slices.AppendSeq([]string{"exec", "-n", from.Pod.Namespace, from.Pod.Name, "--", "witness", "try"}, maps.Keys(flows))...)
			mu.Lock()
			defer mu.Unlock()
			for target, f := range flows {
				got := slices.Contains(strings.Fields(answered), target)
				want := calico.Judge(from.Pod, false)(f) && (f.To.Pod == nil || calico.Judge(f.To.Pod, true)(f))
				if verdicts[names[target]] = got; got != want && err == nil {
					r.t.Errorf("%s: %s (%s to %s) passed: %t, want %t", when, names[target], from.Address, f.To.Address, got, want)
				}
				pairings[fmt.Sprint(f.From.Address.As4()[1], " to ", f.To.Address.As4()[1], " ", got)]++
			}
			return err
		})
	}
	must(r.t, group.Wait())
	r.t.Logf("%s: %d flows; by the second octets of their ends and whether they passed: %v", when, len(verdicts), pairings)
	if when == "half-way" && len(pairings) != 12 {
		r.t.Errorf("want flows that pass and flows that do not, in all four pairings and to the outside")
	}
	return verdicts
}

// TestLabCarriesPolicies also holds the evaluator of the property test to the real Felix.
func TestLabCarriesPolicies(t *testing.T) {
	r, ctx := startQuietLab(t, lab.Options{Mode: lab.VXLAN}), t.Context()
	policies, err := os.ReadFile("testdata/ordered-policies.yaml")
	must(t, err)
	var calico felix.Cluster
	must(t, calico.Add(strings.Split(string(policies), "\n---\n")...))
	_, err = r.StartOutside("listen", r.Kit.Programs["witness"], "listen", "8080", "9090")
	must(t, err)
	must(t, r.Apply(ctx, string(policies)+role("blue", "web", "plain")+role("blue", "db", "plain")+role("blue", "job", "robot")+role("green", "web", "plain")+role("green", "guest", "plain")))
	before := r.matrix("on Calico", &calico)

	r.succeeds(r.start("--stop-after", "1")...)
	same(t, "the verdicts half-way", before, r.matrix("half-way", &calico))
	r.succeeds("resume")
	export := filepath.Join(t.TempDir(), "export.yaml")
	translated := r.succeeds("translate").stdout.String()
	r.succeeds("cleanup", "--yes", "--export", export)
	r.succeeds("verify", "--node", "n1")
	same(t, "the verdicts after cleanup", before, r.matrix("after cleanup", &calico))

	if saved, err := os.ReadFile(export); err != nil || !strings.Contains(string(saved), "name: default.late") {
		t.Errorf("the export lacks the policies (%v)", err)
	}
	t.Log("what is left is what translate printed, with no exemption for the probes")
	rules := func() string {
		return r.kubectl("get", "cnp,ccnp", "--all-namespaces", `--output=jsonpath={range .items[*]}{.metadata.name} {.spec} {.specs}{"\n"}{end}`)
	}
	left := rules()
	must(t, r.Apply(ctx, translated))
	same(t, "the policies", left, rules())
}
