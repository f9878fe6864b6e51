//go:build lab

package e2e

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/internal/image"
)

const staticPod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "static"}, "spec": {"terminationGracePeriodSeconds": 1,
	"containers": [{"name": "main", "image": "` + lab.WitnessImage + `", "command": ["sleep", "3600"]}]}}`

// importOwnImage gives every node the image of the command, and returns its name.
func (r realLab) importOwnImage() string {
	const reference = "lab.test/migrate:1"
	archive := filepath.Join(r.t.TempDir(), "image.tar")
	must(r.t, image.Write(archive, reference, binary, runtime.GOARCH))
	must(r.t, r.ImportImage(r.t.Context(), archive))
	return reference
}

func TestLabPerNodeWithBridgeInCluster(t *testing.T) {
	r, ctx := startLab(t, lab.Options{Mode: lab.VXLAN}), t.Context()
	reference := r.importOwnImage()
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

	t.Log("the safety net is back before kube-proxy's drop after kube-proxy has put its rules first, and after a reboot")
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

var safetyNetInPlace = regexp.MustCompile(`(?s)-i lxc\+ ! -o cali\+ [^\n]*-j ACCEPT\n.*-j KUBE-FORWARD`)
