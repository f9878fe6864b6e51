//go:build lab

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/picture"
	"example.com/cni-migrate/e2e/internal/traffic"
)

var olderCilium = flag.Bool("older-cilium", false, "run the lab's scenarios with Cilium "+lab.OlderCiliumVersion)

// realLab is the lab under traffic, with the product pointed at it.
type realLab struct {
	product
	*lab.Lab
	witness *traffic.Witness
}

// startQuietLab starts no witness.
func startQuietLab(t testing.TB, options lab.Options) realLab {
	t.Helper()
	if why := lab.Unavailable(); why != "" {
		t.Skip(why)
	}
	setup := lab.Setup
	if *olderCilium {
		setup = lab.SetupWithOlderCilium
	}
	kit, err := setup(t.Context(), t.Output())
	must(t, err)
	options.Progress = t.Output()
	l, err := lab.Up(t.Context(), kit, options)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return realLab{product{t: t, command: l.Command, home: t.TempDir(), install: []string{"--chart", kit.Chart, "--values", kit.Values}}, l, nil}
}

func startLab(t testing.TB, options lab.Options) realLab {
	t.Helper()
	r := startQuietLab(t, options)
	witness, err := traffic.Start(t.Context(), r.Lab)
	must(t, err)
	t.Cleanup(func() {
		witness.Stop()
		if t.Failed() {
			directory, err := os.MkdirTemp("", "migrate-evidence")
			must(t, err)
			t.Logf("the drop traces and logs are in %s (%v)", directory, witness.SaveEvidence(context.Background(), directory))
		}
	})
	r.witness = witness
	return r
}

// expectNoLoss judges all traffic since the lab began, or since the witness was last reset.
func (r realLab) expectNoLoss(during string) {
	r.t.Helper()
	must(r.t, r.AwaitWorkloads(r.t.Context(), ""))
	tally := r.witness.Tally()
	r.t.Logf("witness, after %s: %s", during, tally.Summary())
	if err := tally.Err(); err != nil {
		r.t.Fatalf("%v\n%s\n%s", err, tally, strings.Join(r.witness.Failures(), "\n"))
	}
}

// expectNoLossAtAll also waits for the attempts that have no verdict yet. It ends the traffic.
func (r realLab) expectNoLossAtAll(during string) {
	r.t.Helper()
	r.witness.Stop()
	r.expectNoLoss(during)
}

func (r realLab) expectMoves(times int) {
	r.t.Helper()
	for workload, move := range r.witness.Moves() {
		if move.Created != times*move.Replicas {
			r.t.Errorf("%s made %d pods for %d replicas, want each moved %d times", workload, move.Created, move.Replicas, times)
		}
	}
}

func (r realLab) kubectl(args ...string) string {
	r.t.Helper()
	out, err := r.Kubectl(r.t.Context(), args...)
	must(r.t, err)
	return out
}

func (r realLab) on(node string, argv ...string) string {
	r.t.Helper()
	out, err := r.On(r.t.Context(), node, argv...)
	must(r.t, err)
	return out
}

// labWorld is the cluster's objects and its hosts.
type labWorld struct {
	Objects picture.Picture
	Hosts   map[string][]string
	// Allocations counts the addresses that Calico has handed out.
	Allocations int
}

func (r realLab) look(ctx context.Context) (w labWorld, err error) {
	w.Hosts = map[string][]string{}
	for _, node := range r.Nodes() {
		if w.Hosts[node], err = r.HostPicture(ctx, node); err != nil {
			return w, err
		}
	}
	if w.Objects, err = picture.Take(ctx, r.Config); err != nil || w.Objects["daemonsets.apps kube-system/calico-node"] == "" {
		return w, err
	}
	handles, err := r.Kubectl(ctx, "get", "ipamhandles", "--output=name")
	w.Allocations = strings.Count(handles, "\n")
	return w, err
}

// calicoOnHost matches Calico's names and ours, and routes into the old range.
var calicoOnHost = regexp.MustCompile(`cali|nodeagent|cni-migrate|proto (bird|80)|^(route|address) .*(10\.244\.|fd00:244:)`)

var (
	translation = regexp.MustCompile(`\.cilium\.io: |\A(ciliumbgp\w+\.cilium\.io |secrets kube-system/bgp-).*: cni-migrate/|` +
		`\Acilium\w*networkpolicies\.cilium\.io .*: cni-migrate/source"`)
	speakerLabel = regexp.MustCompile(`cni-migrate/bgp`)
)

func (r realLab) expectNothingLeft() {
	r.t.Helper()
	r.expectNothingOf(leftovers, calicoOnHost)
}

func (r realLab) expectNothingOf(inAPI, onHost *regexp.Regexp) {
	r.t.Helper()
	becomes(r.t, "what is left of the old plugin and of us", nil, func(ctx context.Context) ([]string, error) {
		objects, err := picture.Take(ctx, r.Config)
		if agents := "daemonsets.apps kube-system/cilium"; objects[agents] != "" {
			// Calico's image goes on giving new nodes portmap and bandwidth.
			objects[agents] = strings.Replace(objects[agents], "docker.io/calico/cni:", "", 1)
		}
		// Cilium's own CRDs speak of Calico in their descriptions. Translations stay, but not the label by which they took turns.
		left := append(slices.DeleteFunc(objects.Mentions(inAPI), translation.MatchString), objects.Mentions(speakerLabel)...)
		for _, node := range r.Nodes() {
			lines, err := r.HostInventory(ctx, node)
			if err != nil {
				return nil, err
			}
			for _, line := range lines {
				if onHost.MatchString(line) {
					left = append(left, fmt.Sprint(node, ": ", line))
				}
			}
		}
		if len(left) == 0 {
			left = nil
		}
		return left, err
	})
}
