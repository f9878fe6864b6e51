//go:build lab

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
)

// portTaken keeps the runner off n1, so that its replicas are on n2 and n3.
const portTaken = `{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: port-taken}, spec: {nodeName: n1, hostNetwork: true,
  terminationGracePeriodSeconds: 1, containers: [{name: main, image: ` + lab.WitnessImage + `, command: [sleep, "7200"], ports: [{containerPort: 9970}]}]}}`

// lodger is the workload of the node that is rebooted. The witness has none there, so it may lose nothing at all.
const lodger = `
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: default, name: lodger}, spec: {selector: {matchLabels: {app: lodger}}, template: {
  metadata: {labels: {app: lodger}}, spec: {nodeSelector: {kubernetes.io/hostname: n3}, tolerations: [{key: lab.test/apart}],
    terminationGracePeriodSeconds: 1, containers: [{name: main, image: ` + lab.WitnessImage + `, command: [witness, listen, "8080"]}]}}}}`

// pushOwnImage pushes the command's image to a registry that the nodes trust, and returns what the command printed.
func (r realLab) pushOwnImage() string {
	ca, err := r.StartRegistry(r.t.Context())
	must(r.t, err)
	for _, node := range r.Nodes() {
		r.on(node, "cp", r.NodePath(ca), "/etc/ssl/certs/lab-registry.pem")
	}
	push := []string{"image", "push", lab.RegistryAddress + "/tools/migrate:1"}
	r.launch(push...).expect(2, "--ca-file")
	return strings.TrimSpace(r.succeeds(append(push, "--ca-file", ca)...).stdout.String())
}

// holderOf returns the node whose replica of the runner holds a Lease.
func (r realLab) holderOf(lease string) (node string) {
	r.t.Helper()
	eventually(r.t, "a holder of Lease "+lease, func(ctx context.Context) error {
		holder, err := r.Kubectl(ctx, "--namespace=kube-system", "get", "lease", lease, "--output=jsonpath={.spec.holderIdentity}")
		if node, _, _ = strings.Cut(holder, " "); err == nil && node == "" {
			return errors.New("it has none")
		}
		return err
	})
	return node
}

func (r realLab) awaitNodeIn(states ...string) (node string) {
	r.t.Helper()
	must(r.t, lab.Await(r.t.Context(), fmt.Sprint("a node to be ", states), 15*time.Minute, func(ctx context.Context) error {
		lines, err := r.Kubectl(ctx, "get", "nodes", "--no-headers", "--output=custom-columns=N:.metadata.name,S:.metadata.annotations.cni-migrate/state")
		for line := range strings.Lines(lines) {
			if fields := strings.Fields(line); slices.Contains(states, fields[1]) {
				node = fields[0]
				return nil
			}
		}
		return errors.Join(err, errors.New(lines))
	}))
	return node
}

func TestLabDetached(t *testing.T) {
	r, ctx := startLab(t, lab.Options{Mode: lab.VXLAN, Nodes: 2}), t.Context()
	_, err := r.Join(ctx)
	must(t, err)
	r.kubectl("taint", "nodes", "n3", "lab.test/apart:NoSchedule")
	r.kubectl("delete", "pods", "--all-namespaces", "--selector=app=edge", "--field-selector=spec.nodeName=n3")
	_, err = r.StartOutside("listen", r.Kit.Programs["witness"], "listen", "9090")
	must(t, err)
	must(t, r.Apply(ctx, portTaken+lodger+role("default", "client", "default")))
	must(t, r.AwaitWorkloads(ctx, ""))
	t.Cleanup(func() {
		if t.Failed() {
			log, err := r.Kubectl(context.Background(), "--namespace=kube-system", "logs", "--selector=cni-migrate/component=bridge", "--prefix", "--tail=60")
			t.Logf("the runner said (%v):\n%s", err, log)
		}
	})
	config := writeFile(t, "migration.yaml", fmt.Sprintf("apiVersion: cni-migrate/v1\nkind: Migration\nimage: %s\nchart: {reference: %q}\nvaluesFiles: [%q]\n"+
		"timeout: 5m\nwaivers: [{check: bare-pods, object: default/port-taken, reason: it only holds a port}]\n", r.pushOwnImage(), r.Kit.Chart, r.Kit.Values))
	must(t, r.witness.AwaitSteady(ctx))

	r.succeeds("start", "--yes", "--config", config, "--detach", "--switch", "per-node", "--timeout", "5m")

	r.awaitNodeIn("on-trial") // both Leases have a holder by now
	t.Log("a replica is evicted, which leaves all the work to n3")
	holders := func() []string { return []string{r.holderOf("cni-migrate"), r.holderOf("cni-migrate-bridge")} }
	// Its replacement has as much right to a free Lease as the replica that stood by, and is evicted too if it comes first.
	becomes(t, "the holders of the Leases", []string{"n3", "n3"}, func(context.Context) ([]string, error) {
		r.kubectl("--namespace=kube-system", "delete", "pods", "--selector=cni-migrate/component=bridge", "--field-selector=spec.nodeName=n2")
		return holders(), nil
	})
	moving := r.awaitNodeIn("draining")
	same(t, "the nodes of the runner and the bridge", []string{"n3", "n3"}, holders())
	t.Logf("n3 loses power while %s is drained", moving)
	must(t, r.Reboot(ctx, "n3"))
	becomes(t, "the node of the runner", "n2", func(context.Context) (string, error) { return r.holderOf("cni-migrate"), nil })

	r.expectEditToTakeEffect()
	t.Logf("the API server is killed while %s is moved", r.awaitNodeIn("draining", "switching", "recreating"))
	must(t, r.RestartAPIServer(ctx))

	r.elsewhere().succeeds("wait", "--for", "migrated", "--timeout", "5m")
	r.expectNoLoss("a detached start, a reboot and a restart of the API server")
	r.elsewhere().succeeds("cleanup", "--yes", "--detach")
	elsewhere := r.elsewhere()
	expectPhrases(t, "the values", elsewhere.succeeds("wait", "--for", "complete", "--timeout", "5m").stdout.String(), "tunnelPort:")
	r.expectNoLossAtAll("a detached cleanup")
	r.expectNothingLeft()
	expectPhrases(t, "the report", elsewhere.succeeds("report").stdout.String(), "killed or crashed", "it only holds a port")
}

// expectEditToTakeEffect denies a port with kubectl, and logs how soon a pod that has moved is kept from it.
func (r realLab) expectEditToTakeEffect() {
	target := "tcp/" + lab.OutsideAddress + ":9090"
	moved := r.awaitNodeIn("migrated")
	var pod string
	reaches := func(ctx context.Context) (bool, error) {
		out, err := r.Kubectl(ctx, "exec", pod, "--", "witness", "try", target)
		return strings.Contains(out, target), err
	}
	var address string
	_, err := fmt.Sscan(r.kubectl("get", "pods", "--selector=app=client", "--field-selector=spec.nodeName="+moved,
		"--output=jsonpath={.items[0].metadata.name} {.items[0].status.podIP}"), &pod, &address)
	must(r.t, err)
	same(r.t, "the network of "+pod, "10.245.", address[:7])
	becomes(r.t, "whether "+pod+" reaches the port", true, reaches)

	eventually(r.t, "the edit to be admitted", func(ctx context.Context) error { return r.Apply(ctx, denyOutside) })
	edited := time.Now()
	var tried time.Time
	becomes(r.t, "whether "+pod+" reaches the port", false, func(ctx context.Context) (bool, error) {
		tried = time.Now()
		return reaches(ctx)
	})
	r.t.Logf("the first connection that was denied began %s after the edit, in the phase %s", tried.Sub(edited).Round(time.Millisecond), r.status().Phase)
}
