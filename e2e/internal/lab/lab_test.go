//go:build lab

package lab_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/cni-migrate/e2e/internal/lab"
)

func TestLabControlPlanesRunSideBySide(t *testing.T) {
	programs, err := lab.Programs(t.Context(), t.Output(), "etcd", "kubernetes")
	must(t, err)
	for _, name := range []string{"first", "second"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plane, err := lab.StartControlPlane(t.Context(), lab.ControlPlaneOptions{Programs: programs})
			must(t, err)
			version, err := plane.Client.Discovery().ServerVersion()
			must(t, errors.Join(err, plane.Close()))
			if version.GitVersion != lab.KubernetesVersion {
				t.Errorf("the server is %s, want %s", version.GitVersion, lab.KubernetesVersion)
			}
			if _, err := plane.Client.Discovery().ServerVersion(); err == nil {
				t.Error("the server still answers after Close")
			}
		})
	}
}

func TestLabNodesRebootAndJoin(t *testing.T) {
	if why := lab.Unavailable(); why != "" {
		t.Skip(why)
	}
	ctx := t.Context()
	kit, err := lab.Setup(ctx, t.Output())
	must(t, err)
	l, err := lab.Up(ctx, kit, lab.Options{Mode: lab.BGP, Nodes: 2, Progress: t.Output()})
	must(t, err)
	defer func() {
		must(t, l.Close())
		if _, err := os.Stat(l.Dir); err == nil {
			t.Errorf("%s outlives the lab", l.Dir)
		}
	}()

	_, err = l.On(ctx, "n1", "sh", "-ec", "touch /var/lib/kept")
	must(t, err)
	must(t, l.RestartKubeProxy(ctx, "n1"))
	before, err := l.HostPicture(ctx, "n1")
	must(t, err)
	if !slices.ContainsFunc(before, func(line string) bool { return strings.Contains(line, "proto bird") }) {
		t.Errorf("no route from BGP in:\n%s", strings.Join(before, "\n"))
	}

	_, err = l.On(ctx, "n1", "sh", "-ec", "touch /run/lost; iptables -N LOST")
	must(t, err)
	must(t, l.Reboot(ctx, "n1"))
	must(t, lab.Await(ctx, "n1 to be as it was", 90*time.Second, func(ctx context.Context) error {
		after, err := l.HostPicture(ctx, "n1")
		if diff := cmp.Diff(before, after); err == nil && diff != "" {
			return errors.New(diff)
		}
		return err
	}))

	name, err := l.Join(ctx)
	must(t, err)
	_, err = l.Kubectl(ctx, "run", "newcomer", "--image", lab.WitnessImage, `--overrides={"spec": {"nodeName": "`+name+`"}}`)
	must(t, err)
	_, err = l.Kubectl(ctx, "wait", "pod/newcomer", "--for=condition=Ready", "--timeout=2m")
	must(t, err)
	must(t, lab.Await(ctx, "n1 to learn the newcomer's block", time.Minute, func(ctx context.Context) error {
		routes, err := l.On(ctx, "n1", "ip", "route")
		if err == nil && !strings.Contains(routes, "/26 via "+l.Address(name)) {
			return errors.New(routes)
		}
		return err
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
