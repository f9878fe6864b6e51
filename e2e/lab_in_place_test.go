//go:build lab

package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
)

// running describes each workload's pod on the pod network by all that a restart would change.
func (r realLab) running(namespaces ...string) (lines []string) {
	for _, namespace := range namespaces {
		for line := range strings.Lines(r.kubectl("--namespace", namespace, "get", "pods", "--field-selector=spec.hostNetwork=false", "--no-headers",
			"--output=custom-columns=:.metadata.name,:.metadata.uid,:.status.containerStatuses[*].containerID,:.status.podIPs[*].ip")) {
			if !strings.HasPrefix(line, "calico-") {
				lines = append(lines, strings.Join(strings.Fields(line), " "))
			}
		}
	}
	if len(lines) == 0 {
		r.t.Fatalf("no pod runs in %v", namespaces)
	}
	return lines
}

// moveInPlace is the whole migration, with every kind of connection held open.
func moveInPlace(t *testing.T, options lab.Options) (r realLab, held *holders, values string) {
	r = startLab(t, options)
	image, held := r.pushOwnImage(), r.holdEveryKind()
	before := r.running("shop", "held", "kube-system")

	r.succeeds(r.start("--move", "in-place", "--image", image, "--max-unavailable", "2")...)
	held.expectOpen("start")
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNoLoss("start")

	values = writeFile(t, "values.yaml", r.succeeds("cleanup", "--yes").stdout.String())
	held.expectOpen("cleanup")
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNoLoss("start and cleanup")
	same(t, "the pods", before, r.running("shop", "held", "kube-system"))
	r.expectNothingOf(leftovers, calicoApartFromAddresses)
	return r, held, values
}

var calicoApartFromAddresses = regexp.MustCompile(`cali|nodeagent|cni-migrate|proto (bird|80)`)

func TestLabMovesInPlace(t *testing.T) {
	r, held, values := moveInPlace(t, lab.Options{Mode: lab.VXLAN})
	ctx, old := t.Context(), len(r.running("shop", "held", "kube-system"))
	expectPhrases(t, "the status", r.succeeds("status").stdout.String(), fmt.Sprintf("kept by %d pods", old), "extraConfig.ipv4-service-range")

	t.Log("the agents restart, through an upgrade with the printed values")
	r.helm("upgrade", r.Kit.Chart, "--values", values, "--set", "podAnnotations.restarted=yes")
	r.kubectl("--namespace=kube-system", "rollout", "status", "daemonset/cilium", "--timeout=5m")
	held.expectOpen("an upgrade")

	t.Log("a node joins, and reboots, and each time its new pods and the old ones reach each other")
	node, err := r.Join(ctx)
	must(t, err)
	reachesOldPods := func(ctx context.Context) error { return r.reachesEchoServers(ctx, node, held.servers()) }
	r.kubectl("wait", "node/"+node, "--for=condition=Ready", "--timeout=3m")
	must(t, lab.Await(ctx, "the new node to reach the old pods", 3*time.Minute, reachesOldPods))
	must(t, r.Reboot(ctx, node))
	must(t, lab.Await(ctx, "the rebooted node to reach the old pods", 3*time.Minute, reachesOldPods))
	held.expectOpen("a join and a reboot")

	t.Log("the old pods go one by one")
	r.kubectl("--namespace=shop", "rollout", "restart", "deployment/web", "deployment/kiosk")
	r.expectNoLoss("an upgrade, a join, a reboot and a rollout")
	r.expectNoLossAtAll("all of it")
	expectPhrases(t, "the status", r.succeeds("status").stdout.String(), fmt.Sprintf("kept by %d pods", old-6))
}

// reachesEchoServers tries them from the node itself, and from its own echo server's neighbour.
func (r realLab) reachesEchoServers(ctx context.Context, node string, servers []string) error {
	if err := r.Apply(ctx, `{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: newcomer}, spec: {nodeName: `+node+
		`, terminationGracePeriodSeconds: 1, containers: [{name: main, image: `+lab.WitnessImage+`, command: [sleep, "7200"]}]}}`); err != nil {
		return err
	}
	var wanted []string
	for _, server := range servers {
		wanted = append(wanted, "tcp/"+server+":7000")
	}
	fromPod, err := r.Kubectl(ctx, append([]string{"exec", "newcomer", "--", "witness", "try"}, wanted...)...)
	fromNode, nodeErr := r.On(ctx, node, append([]string{r.NodePath(r.Kit.Programs["witness"]), "try"}, wanted...)...)
	if answered := strings.Fields(fromPod + " " + fromNode); len(answered) != 2*len(wanted) {
		return errors.Join(err, nodeErr, fmt.Errorf("of %v, twice, only %v answered", wanted, answered))
	}
	return nil
}

func TestLabMovesInPlaceWithDualStack(t *testing.T) {
	r, _, _ := moveInPlace(t, lab.Options{Mode: lab.VXLAN, DualStack: true, ProxyMode: "nftables"})
	r.expectNoLossAtAll("start and cleanup")
}

func TestLabMovesInPlaceOnABGPMesh(t *testing.T) {
	r, _, _ := moveInPlace(t, lab.Options{Mode: lab.BGP})
	for _, node := range r.Nodes() {
		direct := r.on(node, "ip", "route", "show", "root", "10.244.0.0/16", "dev", "eth0")
		same(t, "the routes of "+node+" to the other nodes' old pods:\n"+direct, len(r.Nodes())-1, strings.Count(direct, " via "))
	}
	r.expectNoLossAtAll("start and cleanup")
}

// fragile holds what blocks a run that evicts.
const fragile = `{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: bare}, spec: {terminationGracePeriodSeconds: 1,
  containers: [{name: main, image: ` + lab.WitnessImage + `, command: [witness, listen, "8080"]}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {namespace: default, name: report}, spec: {template: {spec: {restartPolicy: Never,
  terminationGracePeriodSeconds: 1, containers: [{name: main, image: ` + lab.WitnessImage + `, command: [sleep, "7200"]}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: default, name: ledger}, spec: {selector: {matchLabels: {app: ledger}}, template: {
  metadata: {labels: {app: ledger}}, spec: {terminationGracePeriodSeconds: 1, volumes: [{name: data, emptyDir: {}}],
    containers: [{name: main, image: ` + lab.WitnessImage + `, volumeMounts: [{name: data, mountPath: /data}],
      command: [sh, -c, "echo precious >/data/file; exec witness listen 8080"], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: default, name: ledger}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: ledger}}}}`

func TestLabMovesWhatIsFragileInPlace(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.VXLAN})
	image := r.pushOwnImage()
	must(t, r.Apply(t.Context(), fragile))
	r.kubectl("wait", "pod/bare", "--for=condition=Ready", "--timeout=2m")
	must(t, r.AwaitWorkloads(t.Context(), ""))
	r.kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=2m")
	before := r.running("default")
	same(t, "the number of fragile pods", 3, len(before))
	expectPhrases(t, "the plan", r.launch(append([]string{"plan"}, r.install...)...).expect(3).stdout.String(), "--move auto keeps such pods running")

	r.succeeds(r.start("--move", "auto", "--image", image)...)
	r.succeeds("cleanup", "--yes")
	r.expectNoLossAtAll("start and cleanup")
	same(t, "the fragile pods", before, r.running("default"))
	same(t, "the data", "precious", strings.TrimSpace(r.kubectl("exec", "ledger-0", "--", "cat", "/data/file")))
	for workload, move := range r.witness.Moves() {
		same(t, "whether "+workload+" was evicted", workload != "edge", move.Created > 0)
	}
}
