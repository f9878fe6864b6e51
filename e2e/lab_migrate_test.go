//go:build lab

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/internal/image"
)

// TestLabMigratesVXLAN is the product's main job.
func TestLabMigratesVXLAN(t *testing.T) {
	helm := filepath.Join(t.TempDir(), "helm")
	must(t, goBuild(helm, "helm.sh/helm/v4/cmd/helm"))
	r := startLab(t, lab.Options{Mode: lab.VXLAN})
	running := r.launch(r.start()...).until("[walk n2] drain")
	if status := r.status(); status.Phase != "moving" || status.Nodes[0].State != "migrated" {
		t.Errorf("status during the walk: %+v", status)
	}
	running.expect(0)
	r.launch(r.start()...).expect(3, "already in phase migrated")
	must(t, r.witness.CheckHostPort(t.Context()))
	values := writeFile(t, "values.yaml", r.succeeds("cleanup", "--yes").stdout.String())
	r.launch("cleanup", "--yes").expect(0, "nothing to clean up")
	r.expectNoLossAtAll("start and cleanup")
	r.expectMoves(1)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingLeft()

	t.Log("an upgrade by the helm command, with the printed values, changes nothing")
	versions := func() string {
		return r.kubectl("--namespace=kube-system", "get", "configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings",
			`--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.resourceVersion}{"\n"}{end}`) +
			r.kubectl("--namespace=kube-system", "get", "daemonsets,deployments,pods",
				`--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.metadata.generation}{"\n"}{end}`)
	}
	before := versions()
	upgrade := r.prepare(helm, "upgrade", "cilium", r.Kit.Chart, "--namespace=kube-system", "--values", values)
	upgrade.begin()
	upgrade.expect(0)
	same(t, "the objects' versions", before, versions())

	t.Log("a node that joins works")
	node, err := r.Join(t.Context())
	must(t, err)
	r.kubectl("wait", "node/"+node, "--for=condition=Ready", "--timeout=3m")
	if out := r.succeeds("verify", "--node", node).stdout.String(); !strings.Contains(out, "cilium on "+node+" -> DNS") || !strings.Contains(out, "checked alone") {
		t.Errorf("verify printed:\n%s", out)
	}
	eventually(t, "the hostPort on every node", r.witness.CheckHostPort)
	r.expectNothingLeft()
}

// TestLabMigratesBGP gets there the hard way: past Ctrl-C, and past faults that the trial must find.
func TestLabMigratesBGP(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.BGP})
	running := r.launch(r.start()...).until("[install-cilium] waiting")
	must(t, running.cmd.Process.Signal(os.Interrupt))
	running.expect(1, "interrupted", `"migrate resume"`)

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
	r.succeeds("cleanup", "--yes")
	r.expectNoLossAtAll("start and cleanup")
	r.expectMoves(1)
	must(t, r.witness.CheckHostPort(t.Context()))
	r.expectNothingLeft()
}

// TestLabSurvivesKillsAndRollsBack leaves each killed command's Lease for the next to wait out.
func TestLabSurvivesKillsAndRollsBack(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.VXLAN})
	before, err := r.look(t.Context())
	must(t, err)
	command := r.start()
	for _, moment := range []string{"[pin-address] waiting", "[install-cilium] Install", "[trial] waiting", "[walk n1] waiting", "[walk n2] verify"} {
		running := r.elsewhere().launch(command...).until(moment)
		running.kill()
		running.expect(-1)
		command = []string{"resume"}
	}
	r.succeeds("resume")
	r.expectStatus("migrated", "migrated", "migrated", "migrated")
	r.expectNoLoss("five kills")
	r.expectMoves(1)

	r.succeeds("rollback", "--yes")
	r.expectNoLossAtAll("five kills and a rollback")
	r.expectMoves(2)
	must(t, r.witness.CheckHostPort(t.Context()))
	becomes(t, "the picture from before", before, r.look)
}

const staticPod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "static"}, "spec": {"terminationGracePeriodSeconds": 1,
	"containers": [{"name": "main", "image": "` + lab.WitnessImage + `", "command": ["sleep", "3600"]}]}}`

func TestLabPerNodeWithBridgeInCluster(t *testing.T) {
	const reference = "lab.test/migrate:1"
	archive := filepath.Join(t.TempDir(), "image.tar")
	must(t, image.Write(archive, reference, binary, runtime.GOARCH))
	r, ctx := startLab(t, lab.Options{Mode: lab.VXLAN}), t.Context()
	must(t, r.ImportImage(ctx, archive))
	r.on("n1", "sh", "-c", `echo "$0" >/var/lib/manifests/static.json`, staticPod)
	staticPodIn := func(network string) {
		t.Helper()
		eventually(t, "the static pod", func(ctx context.Context) error {
			address, err := r.Kubectl(ctx, "get", "pod/static-n1", "--output=jsonpath={.status.podIP}")
			if err == nil && !strings.HasPrefix(address, network) {
				return errors.New("it has " + address)
			}
			return err
		})
	}
	staticPodIn("10.244.")

	r.succeeds(r.start("--switch", "per-node", "--image", reference, "--stop-after", "1")...)
	if r.expectStatus("paused", "migrated", "pending", "pending").DependsOnCommand {
		t.Error("status does not see the bridge in the cluster")
	}
	staticPodIn("10.245.")
	must(t, r.witness.Roll(ctx))
	r.expectNoLoss("one node, and rollouts with the command gone")

	r.succeeds("rollback", "--yes", "--node", "n1")
	r.expectStatus("paused", "rolled-back", "pending", "pending")
	staticPodIn("10.244.")
	r.succeeds("resume", "--stop-after", "1")
	r.expectNoLossAtAll("that node's rollback, and its second move")

	t.Log("the safety net returns to its place after kube-proxy has put its rules first, and after a reboot")
	safetyNetReturns := func(node string) {
		t.Helper()
		eventually(t, "the safety net", func(ctx context.Context) error {
			rules, err := r.On(ctx, node, "iptables", "-S", "FORWARD")
			if err == nil && !safetyNetInPlace.MatchString(rules) {
				return errors.New(rules)
			}
			return err
		})
	}
	r.on("n1", "sh", "-ec", `iptables-save -t filter | grep -e '^\*' -e ^COMMIT -e '^-A FORWARD.*KUBE-' | sed 's/^-A/-D/' | iptables-restore --noflush`)
	must(t, r.RestartKubeProxy(ctx, "n1"))
	safetyNetReturns("n1")
	must(t, r.Reboot(ctx, "n1"))
	safetyNetReturns("n1")
	r.succeeds("resume")
	r.succeeds("cleanup", "--yes")
	r.expectNothingLeft()
}

var safetyNetInPlace = regexp.MustCompile(`(?s)-j cali-FORWARD\n[^\n]*-i lxc\+ ! -o cali\+ [^\n]*-j ACCEPT\n.*-j KUBE-FORWARD`)
