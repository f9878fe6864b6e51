package traffic

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

const clock = "15:04:05.000"

// listCounters shows the drops that Cilium's monitor cannot: those of conntrack, iptables and the kernel's own stack.
const listCounters = `cat /proc/net/stat/nf_conntrack /proc/net/softnet_stat; nstat --ignore --noupdate; ip -statistics link; iptables-save --counters`

// Failures describes each attempt since the last Reset that did not simply succeed, oldest first.
func (w *Witness) Failures() []string {
	_, records := w.ledger.read()
	slices.SortFunc(records, func(a, b wire.Record) int { return a.Sent.Compare(b.Sent) })
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %s %s from %s (%s old): %s",
			r.Sent.Local().Format(clock), r.Verdict, r.Kind, r.Client, r.Age.Round(100*time.Millisecond), r.Detail))
	}
	return lines
}

// SaveEvidence writes to dir the tally, the failures, each node's counters, its drop trace where Cilium ran, and the lab's logs.
func (w *Witness) SaveEvidence(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	save := func(name string, lines ...string) error {
		return os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
	}
	err := errors.Join(save("tally.txt", w.Tally().String()), save("failures.txt", w.Failures()...))
	for _, node := range w.lab.Nodes() {
		counters, countErr := w.lab.On(ctx, node, "sh", "-c", listCounters)
		err = errors.Join(err, countErr, save("counters-"+node+".txt", counters))
		if drops := w.drops.of(node).snapshot(); len(drops) > 0 {
			err = errors.Join(err, save("drops-"+node+".txt", drops...))
		}
	}
	return errors.Join(err, w.lab.SaveLogs(ctx, dir))
}
