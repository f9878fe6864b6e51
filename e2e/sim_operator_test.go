package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/e2e/internal/sim"
)

func TestSimGateEventsAndReport(t *testing.T) {
	t.Parallel()
	s := simulate(t, 3)
	s.launch("report").expect(3, "no migration has been started")
	asked := filepath.Join(t.TempDir(), "asked")
	s.env = []string{"ASKED=" + asked}
	const secret = "hunter2"
	gate := func(unless string) string {
		return `echo "$MIGRATE_NODE" >>"$ASKED"; echo looked; test "$MIGRATE_NODE" != ` + unless + " # " + secret
	}
	log := s.launch(s.start("--gate", gate("n2"), "--log-format", "json", "--waive", "bare-pods")...).expect(1, "gate: looked").stderr.String()
	var last struct {
		Level, Message string
		ExitCode       int
	}
	for line := range strings.Lines(log) {
		must(t, json.Unmarshal([]byte(line), &last))
	}
	if last.Level != "error" || last.ExitCode != 1 || !strings.Contains(last.Message, "The gate failed after node n2: exit status 1") {
		t.Errorf("the log ends with %+v", last)
	}
	s.expectStatus("paused", "migrated", "failed", "pending")

	t.Log("the gate can be neither forgotten nor skipped")
	s.launch("resume").expect(2, "--gate COMMAND")
	s.launch("resume", "--gate", gate("n2")).expect(1, "The gate failed after node n2")
	s.succeeds("resume", "--gate", gate("none"))
	s.expectNoPodIn(sim.CalicoNet)
	nodes, err := os.ReadFile(asked)
	must(t, err)
	same(t, "the nodes that the gate was asked about", []string{"n1", "n2", "n2", "n2", "n3"}, strings.Fields(string(nodes)))
	file, err := os.ReadFile(s.stateFile())
	must(t, err)
	if strings.Contains(log+string(file), secret) || len(s.world().Objects.Mentions(regexp.MustCompile(secret))) > 0 {
		t.Error("the gate's command was logged or stored")
	}

	events, err := s.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "source=cni-migrate,involvedObject.kind=Node"})
	must(t, err)
	var told []string
	for _, event := range events.Items {
		told = append(told, event.InvolvedObject.Name+" "+event.Type+" "+event.Reason)
	}
	slices.Sort(told)
	same(t, "the Events", []string{"n1 Normal NetworkMigrated", "n1 Normal NetworkMigrating", "n2 Normal NetworkMigrated", "n2 Normal NetworkMigrating",
		"n2 Warning NetworkMoveFailed", "n3 Normal NetworkMigrated", "n3 Normal NetworkMigrating"}, slices.Compact(told))

	s.succeeds("cleanup", "--yes")
	page := s.succeeds("report").stdout.String()
	must(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "report.html"), []byte(page), 0o600))
	const partial = "another state file"
	for _, want := range []string{"<strong>complete</strong>", "<code>bare-pods</code>", "default/edge", "cilium on n3 -&gt; calico on", `<i class="draining"`, "clean-hosts", "× IPPool"} {
		if !strings.Contains(page, want) || strings.Contains(page, partial) {
			t.Fatalf("the report lacks %q, or calls itself partial:\n%s", want, page)
		}
	}
	if page := s.elsewhere().succeeds("report").stdout.String(); !strings.Contains(page, partial) || !strings.Contains(page, "clean-hosts") {
		t.Errorf("from another machine, the report is:\n%s", page)
	}
}
