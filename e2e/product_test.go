// Package e2e runs the built command as a user would: TestSim* on a simulated cluster, and TestLab*,
// behind the build tag "lab", on a real one.
package e2e

import (
	"bytes"
	stdcmp "cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/cni-migrate/e2e/internal/lab"
)

var binary string

var prebuilt = flag.String("migrate", "", "run the scenarios on the command at this absolute `path`, such as an earlier release")

func TestMain(m *testing.M) {
	directory, err := os.MkdirTemp("", "migrate-e2e")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(directory, "migrate")
	if flag.Parse(); *prebuilt == "" {
		err = goBuild(binary, "../cmd/migrate")
	} else {
		err = os.Symlink(*prebuilt, binary)
	}
	code := 1
	if err != nil {
		fmt.Println(err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(directory)
	os.Exit(code)
}

func goBuild(out, pkg string) error {
	build := exec.Command("go", "build", "-ldflags", "-s -w", "-o", out, pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return nil
}

// product runs migrate on one machine, against one cluster.
type product struct {
	t       testing.TB
	command func(ctx context.Context, program string, args ...string) *exec.Cmd
	// install are the flags that name the chart, and in some scenarios the path.
	install []string
	// home is the machine's state directory.
	home string
	env  []string
	// binary, if set, is run in place of the one built for the tests.
	binary string
}

// elsewhere is the product on another machine, with no state file.
func (p product) elsewhere() product {
	p.home = p.t.TempDir()
	return p
}

func (p product) stateFile() string {
	files, err := filepath.Glob(filepath.Join(p.home, "cni-migrate", "*.db"))
	if err != nil || len(files) != 1 {
		p.t.Fatalf("want one state file, found %v (%v)", files, err)
	}
	return files[0]
}

func (p product) start(flags ...string) []string {
	return append(append([]string{"start", "--yes"}, p.install...), flags...)
}

// process is a running command.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	ended          chan struct{}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (p product) launch(args ...string) *process {
	p.t.Helper()
	return p.prepareMigrate(args...).run()
}

// prepareMigrate shortens the default patience, so that a run that is stuck fails its test soon.
func (p product) prepareMigrate(args ...string) *process {
	running := p.prepare(stdcmp.Or(p.binary, binary), append([]string{"--timeout=2m"}, args...)...)
	// Nothing of the checkout is at hand for a user.
	running.cmd.Dir = p.home
	return running
}

func (p product) prepare(program string, args ...string) *process {
	p.t.Log("$", filepath.Base(program), strings.Join(args, " "))
	running := &process{t: p.t, cmd: p.command(p.t.Context(), program, args...), ended: make(chan struct{})}
	running.cmd.Env = append(append(running.cmd.Env, "XDG_STATE_HOME="+p.home, "XDG_CACHE_HOME="+p.home, "KUBERNETES_SERVICE_HOST="), p.env...)
	running.cmd.Stdout, running.cmd.Stderr = &running.stdout, io.MultiWriter(&running.stderr, p.t.Output())
	return running
}

func (r *process) begin() {
	must(r.t, r.cmd.Start())
	go func() {
		defer close(r.ended)
		_ = r.cmd.Wait() // the exit code is read from ProcessState
	}()
	r.t.Cleanup(func() { <-r.ended })
}

func (r *process) run() *process {
	r.begin()
	return r
}

// exit waits for the command. It returns -1 for one that was killed.
func (r *process) exit() int {
	<-r.ended
	return r.cmd.ProcessState.ExitCode()
}

func (r *process) kill() {
	_ = r.cmd.Process.Kill()
	<-r.ended
}

// expect waits for the command, and checks its exit code and what it said on stderr.
func (r *process) expect(code int, phrases ...string) *process {
	r.t.Helper()
	if got := r.exit(); got != code {
		r.t.Fatalf("exit code %d, want %d", got, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stderr.String(), phrase) {
			r.t.Fatalf("stderr does not say %q", phrase)
		}
	}
	return r
}

// until waits for the command to log a phrase.
func (r *process) until(phrase string) *process {
	r.t.Helper()
	for deadline := time.After(30 * time.Minute); !strings.Contains(r.stderr.String(), phrase); {
		select {
		case <-r.ended:
			if !strings.Contains(r.stderr.String(), phrase) {
				r.t.Fatalf("the command ended without saying %q", phrase)
			}
		case <-deadline:
			r.t.Fatalf("the command never said %q", phrase)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return r
}

func (p product) succeeds(args ...string) *process {
	p.t.Helper()
	return p.launch(args...).expect(0)
}

// status is the JSON that programs depend on. It is spelled out here so that a renamed field fails a test.
type status struct {
	Phase string `json:"phase"`
	Nodes []struct {
		Name     string `json:"name"`
		State    string `json:"state"`
		Plugin   string `json:"plugin"`
		Cordoned bool   `json:"cordoned"`
	} `json:"nodes"`
	Step             string `json:"step"`
	WaitingFor       string `json:"waitingFor"`
	Error            string `json:"error"`
	Runner           string `json:"runner"`
	DependsOnCommand bool   `json:"dependsOnCommand"`
	Next             string `json:"next"`
	Pace             struct {
		NodesLeft    int       `json:"nodesLeft"`
		NodesPerHour float64   `json:"nodesPerHour"`
		EndsAt       time.Time `json:"endsAt"`
		GoingRound   string    `json:"goingRound"`
	} `json:"pace"`
}

func (p product) status() (s status) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.succeeds("status", "-o", "json").stdout.String()), &s))
	return s
}

// expectStatus takes the phase, and then each node's state, with "+" after it if the node is cordoned.
func (p product) expectStatus(phase string, states ...string) status {
	p.t.Helper()
	s := p.status()
	got := []string{s.Phase}
	for _, node := range s.Nodes {
		if node.Cordoned {
			node.State += "+"
		}
		got = append(got, node.State)
	}
	same(p.t, "the status", append([]string{phase}, states...), got)
	return s
}

func testdata(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	must(t, err)
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s differs (-want +got):\n%s", what, diff)
	}
}

func eventually(t testing.TB, what string, holds func(context.Context) error) {
	t.Helper()
	must(t, lab.Await(t.Context(), what, 2*time.Minute, holds))
}

// becomes waits out the controllers, which finish what migrate set off after it has returned.
func becomes[T any](t testing.TB, what string, want T, get func(context.Context) (T, error)) {
	t.Helper()
	eventually(t, what, func(ctx context.Context) error {
		got, err := get(ctx)
		if diff := cmp.Diff(want, got); err == nil && diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return err
	})
}
