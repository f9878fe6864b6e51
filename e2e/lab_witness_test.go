//go:build lab

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// TestLabWitnessCanFail breaks the network on purpose, since a count of zero means something only if it could be more.
func TestLabWitnessCanFail(t *testing.T) {
	r := startLab(t, lab.Options{})
	l, w := r.Lab, r.witness
	step := func(name string, test func(*testing.T, *lab.Lab, *traffic.Witness)) {
		t.Run(name, func(t *testing.T) {
			must(t, w.AwaitSteady(t.Context()))
			test(t, l, w)
		})
	}
	step("one dropped SYN is one loss", witnessSeesOneDrop)
	step("a rewritten source is reported", witnessSeesRewrite)
	step("a stopped process is no loss", witnessExcusesStall)
	step("a removed policy is reported", witnessSeesOpenPolicy)
	step("the control drains without migrating", func(t *testing.T, _ *lab.Lab, w *traffic.Witness) {
		must(t, w.DrainControl(t.Context()))
		w.Stop()
		must(t, w.CheckHostPort(t.Context()))
		t.Logf("\n%s\nmoves: %v\n%s", w.Tally(), w.Moves(), strings.Join(w.Failures(), "\n"))
		if web := w.Moves()["web"]; web.Created < web.Replicas {
			t.Errorf("every node was drained, yet the witness saw only %+v", web)
		}
	})
}

func witnessSeesOneDrop(t *testing.T, l *lab.Lab, w *traffic.Witness) {
	undo := witnessRule(t, l, "n1", "raw", "PREROUTING -s "+lab.OutsideAddress+
		" -p tcp --syn -m statistic --mode nth --every 1000000 --packet 0 -j DROP")
	defer undo()
	witnessAwait(t, w, func(tally traffic.Tally) bool { return tally.Lost > 0 })
	time.Sleep(2 * time.Second) // a second loss would have its verdict by now
	if tally := w.Tally(); tally.Lost != 1 || tally.Kinds[wire.NodePort].Lost != 1 || tally.Err() == nil {
		t.Errorf("want exactly one lost NodePort request and an error, got %v\n%s", tally.Err(), tally)
	}
	dir := t.TempDir()
	must(t, w.SaveEvidence(t.Context(), dir))
	failures, err := os.ReadFile(filepath.Join(dir, "failures.txt"))
	if err != nil || !strings.Contains(string(failures), "lost nodeport") {
		t.Errorf("the evidence does not name the loss: %v\n%s", err, failures)
	}
}

func witnessSeesRewrite(t *testing.T, l *lab.Lab, w *traffic.Witness) {
	for _, node := range l.Nodes() {
		// The mark asks kube-proxy to masquerade.
		defer witnessRule(t, l, node, "mangle", fmt.Sprintf("PREROUTING -d %s -p tcp --dport %d -j MARK --or-mark 0x4000", lab.ServiceCIDR, wire.Port))()
	}
	witnessAwait(t, w, func(tally traffic.Tally) bool { return tally.Kinds[wire.AllowOpen].Rewritten > 0 })
	if err := w.Tally().Err(); err == nil || !strings.Contains(err.Error(), string(wire.AllowOpen)) {
		t.Errorf("the error does not name the rewritten flow: %v", err)
	}
}

// witnessExcusesStall stops the servers and then the clients too, so that clients stall with requests under way.
func witnessExcusesStall(t *testing.T, l *lab.Lab, w *traffic.Witness) {
	signal := func(name string, programs ...string) {
		for _, node := range l.Nodes() {
			// A node has its own PID namespace, so these are the lab's processes and no others.
			pids, err := l.On(t.Context(), node, "pgrep", "--full", "^("+strings.Join(programs, "|")+")")
			must(t, err)
			_, err = l.On(t.Context(), node, append([]string{"kill", "-s", name}, strings.Fields(pids)...)...)
			must(t, err)
		}
	}
	signal("STOP", "witness serve", "coredns")
	time.Sleep(2 * time.Second)
	signal("STOP", "witness probe")
	time.Sleep(3 * time.Second)
	signal("CONT", "witness", "coredns")
	time.Sleep(3 * time.Second)
	tally := w.Tally()
	if err := tally.Err(); err != nil || tally.Kinds[wire.AllowIngress].Starved == 0 || tally.Kinds[wire.DNS].Starved == 0 {
		t.Errorf("want starved requests and no error, got %v\n%s\n%s", err, tally, strings.Join(w.Failures(), "\n"))
	}
}

func witnessSeesOpenPolicy(t *testing.T, l *lab.Lab, w *traffic.Witness) {
	policies, err := l.Kubectl(t.Context(), "--namespace", traffic.Namespace, "get", "networkpolicies", "--output=yaml")
	must(t, err)
	_, err = l.Kubectl(t.Context(), "--namespace", traffic.Namespace, "delete", "networkpolicies", "--all")
	must(t, err)
	witnessAwait(t, w, func(tally traffic.Tally) bool {
		return tally.Kinds[wire.DenyIngress].Passed > 0 && tally.Kinds[wire.DenyEgress].Passed > 0
	})
	if err := w.Tally().Err(); err == nil || !strings.Contains(err.Error(), "passed") {
		t.Errorf("the error does not say that forbidden traffic passed: %v", err)
	}
	must(t, l.Apply(t.Context(), policies))
}

// witnessRule puts an iptables rule first in its chain on a node.
func witnessRule(t *testing.T, l *lab.Lab, node, table, rule string) (undo func()) {
	t.Helper()
	iptables := func(verb string) {
		_, err := l.On(t.Context(), node, append([]string{"iptables", "--table", table, verb}, strings.Fields(rule)...)...)
		must(t, err)
	}
	iptables("--insert")
	return func() { iptables("--delete") }
}

func witnessAwait(t *testing.T, w *traffic.Witness, seen func(traffic.Tally) bool) {
	t.Helper()
	must(t, lab.Await(t.Context(), "the witness to notice", 30*time.Second, func(context.Context) error {
		if tally := w.Tally(); !seen(tally) {
			return errors.New(tally.String())
		}
		return nil
	}))
}
