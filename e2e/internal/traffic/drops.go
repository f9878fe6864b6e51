package traffic

import (
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
)

const (
	monitorSocket = "/run/cilium/monitor1_2.sock"

	// maxDrops is about half an hour of the drops that the forbidden flows cause on one node.
	maxDrops = 40_000
)

// A dropTrace keeps the latest packets that Cilium dropped on each node. Cilium keeps none, so it must be followed live.
type dropTrace struct {
	mu    sync.Mutex
	nodes map[string]*nodeTrace
}

func (d *dropTrace) follow(ctx context.Context, l *lab.Lab) {
	var monitors sync.WaitGroup
	defer monitors.Wait()
	for ctx.Err() == nil {
		for _, node := range l.Nodes() {
			if trace := d.of(node); trace.monitoring.TryLock() {
				monitors.Go(func() {
					defer trace.monitoring.Unlock()
					if agentListens(l, node) {
						trace.monitor(ctx, l, node)
					}
				})
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

func (d *dropTrace) of(node string) *nodeTrace {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.nodes == nil {
		d.nodes = map[string]*nodeTrace{}
	}
	if d.nodes[node] == nil {
		d.nodes[node] = &nodeTrace{}
	}
	return d.nodes[node]
}

// agentListens connects, because an agent that has gone leaves its socket behind.
func agentListens(l *lab.Lab, node string) bool {
	path, err := l.HostPath(node, monitorSocket)
	if err != nil {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		release(conn)
	}
	return err == nil
}

type nodeTrace struct {
	monitoring sync.Mutex // held while a monitor runs

	mu      sync.Mutex
	partial []byte
	lines   []string
}

func (t *nodeTrace) monitor(ctx context.Context, l *lab.Lab, node string) {
	cmd, err := l.NodeCommand(ctx, node, l.NodePath(l.Kit.Programs["cilium-dbg"]), "monitor", "--type", "drop")
	if err == nil {
		cmd.Stdout, cmd.Stderr = t, t
		err = cmd.Run()
	}
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.add("the monitor ended: " + err.Error())
	}
}

// Write stamps each line, since the monitor prints no times.
func (t *nodeTrace) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.partial = append(t.partial, p...)
	for {
		line, rest, whole := bytes.Cut(t.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		t.add(string(line))
		t.partial = rest
	}
}

func (t *nodeTrace) add(line string) {
	t.lines = append(t.lines, time.Now().Format(clock)+" "+line)
	t.lines = t.lines[max(0, len(t.lines)-maxDrops):]
}

func (t *nodeTrace) snapshot() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.lines)
}
