package traffic

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

func TestTallyErr(t *testing.T) {
	for name, test := range map[string]struct {
		record wire.Record
		want   string
	}{
		"a late answer":     {wire.Record{Kind: wire.DNS, Verdict: wire.Starved, Age: time.Minute}, ""},
		"a stalled client":  {wire.Record{Verdict: wire.Stalled}, ""},
		"a young loss":      {wire.Record{Kind: wire.Held, Verdict: wire.Lost, Age: youth - 1}, ""},
		"a loss":            {wire.Record{Kind: wire.Held, Verdict: wire.Lost, Age: youth}, "held: 1 lost and 0 rewritten of 2"},
		"a young rewrite":   {wire.Record{Kind: wire.AllowOpen, Verdict: wire.Rewritten}, "allow-open: 0 lost and 1 rewritten of 2"},
		"a young intrusion": {wire.Record{Kind: wire.DenyEgress, Verdict: wire.Passed}, "deny-egress: 1 of 2 passed"},
	} {
		t.Run(name, func(t *testing.T) {
			var tally Tally
			for _, kind := range wire.Kinds() {
				tally.add(wire.Record{Kind: kind, Verdict: wire.OK})
			}
			tally.add(test.record)
			var got string
			if err := tally.Err(); err != nil {
				got = err.Error()
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestSilenceIsAnError(t *testing.T) {
	if err := (Tally{}).Err(); err == nil || !strings.Contains(err.Error(), "dns: never tried") {
		t.Errorf("got %v", err)
	}
}

func TestLedgerCountsWholeLinesOnce(t *testing.T) {
	l := &ledger{dir: t.TempDir(), offsets: map[string]int64{}}
	l.reset()
	line := func(sent time.Time) string {
		data, err := json.Marshal(wire.Record{Sent: sent, Kind: wire.DNS, Verdict: wire.OK})
		if err != nil {
			t.Fatal(err)
		}
		return string(data) + "\n"
	}
	stale, fresh := line(time.Now().Add(-time.Minute)), line(time.Now().Add(time.Minute))
	for want, content := range []string{stale + fresh[:9], stale + fresh + fresh[:9], stale + fresh + fresh} {
		if err := os.WriteFile(filepath.Join(l.dir, "client.jsonl"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if tally, _ := l.read(); tally.Allowed != want || tally.unread != nil {
			t.Errorf("counted %d, want %d; error: %v", tally.Allowed, want, tally.unread)
		}
	}
}
