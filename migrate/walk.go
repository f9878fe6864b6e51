package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/state"
)

// visits is how often one command takes a node before it concludes that the node will not stay done.
const visits = 4

func (r *run) walk(name string) providers.Step {
	summary := "Move the nodes: cordon, drain, relabel, recreate, verify and uncordon each"
	if name != stepWalk {
		summary = "Move any node that has joined meanwhile"
	}
	return providers.Step{
		Name: name, Summary: summary,
		Do: func(ctx context.Context) error {
			// Until the phase migrated, every node is verified. After it, only one that needs moving is touched.
			everyNode := name == stepWalk && !r.begun(stepStopProbes)
			return r.walkNodes(ctx, false, func(node *corev1.Node) bool {
				return r.unmigrated(node) || everyNode && nodeState(node) != nodeMigrated
			})
		},
		Holds: func(context.Context) (bool, error) { return len(r.candidates(r.unmigrated)) == 0, nil },
	}
}

// unmigrated goes by the addresses of the node's pods, whatever its label says.
func (r *run) unmigrated(node *corev1.Node) bool {
	return unfinished(node) || host.Wanted(node, r.record.Default) != r.Plan.To.Plugin || r.holdsPods(node, r.Plan.From) || !r.speaks(r.Plan.To.Plugin, node)
}

func (r *run) candidates(due func(*corev1.Node) bool) []candidate {
	leaving := r.Plan.From
	if r.record.Phase == state.RollingBack {
		leaving = r.Plan.To
	}
	var candidates []candidate
	for _, node := range r.Cluster.Nodes() {
		if due(node) {
			candidates = append(candidates, candidateOf(node, r.Cluster.PodsOn(node.Name), leaving))
		}
	}
	return candidates
}

// walker moves nodes in a sliding window, judging the cluster afresh before each, since nodes come and go.
type walker struct {
	*run
	back     bool
	due      func(*corev1.Node) bool
	active   []candidate
	taken    map[string]int
	outcomes chan outcome
}

type outcome struct {
	node string
	err  error
}

func (r *run) walkNodes(ctx context.Context, back bool, due func(*corev1.Node) bool) error {
	if len(r.candidates(due)) == 0 {
		return nil
	}
	w := &walker{run: r, back: back, due: due, taken: map[string]int{}, outcomes: make(chan outcome)}
	return r.withProbes(ctx, w.walk)
}

func (w *walker) walk(ctx context.Context) error {
	var stop error
	for {
		if stop == nil {
			stop = w.launch(ctx)
		}
		if len(w.active) > 0 {
			// After a failure or a pause, the nodes under way still get to finish. A failure outranks a pause.
			if err := w.collect(ctx); err != nil && (stop == nil || errors.Is(stop, errPaused)) {
				stop = err
			}
			continue
		}
		if stop != nil || len(w.candidates(w.due)) == 0 {
			return stop
		}
		stop = w.awaitNodes(ctx)
	}
}

func (w *walker) next() (candidate, bool) {
	nodes := w.Cluster.Nodes()
	var cordoned []string
	for _, node := range nodes {
		if ourCordon(node) {
			cordoned = append(cordoned, node.Name)
		}
	}
	return choose(w.candidates(w.due), w.active, cordoned, w.Plan.Window.Of(len(nodes)))
}

// launch starts as many nodes as may go. A command's first node goes alone.
func (w *walker) launch(ctx context.Context) error {
	for w.moved > 0 || len(w.active) == 0 {
		if w.stopAfter > 0 && w.moved+len(w.active) >= w.stopAfter {
			if len(w.active) == 0 && len(w.candidates(w.due)) > 0 {
				return errPaused
			}
			return nil
		}
		next, found := w.next()
		node := w.Cluster.Node(next.name)
		if !found || node == nil {
			return nil
		}
		if err := cmp.Or(context.Cause(ctx), w.pauseIfAsked(ctx)); err != nil {
			return err
		}
		if w.taken[string(node.UID)]++; w.taken[string(node.UID)] > visits {
			return fmt.Errorf("node %s was taken %d times and does not stay done; look at its kubelet and its CNI directory", node.Name, visits)
		}
		zerolog.Ctx(ctx).Info().Str("node", node.Name).Msgf("%d of %d nodes to go", len(w.candidates(w.due))-len(w.active), len(w.Cluster.Nodes()))
		w.active = append(w.active, next)
		go func() { w.outcomes <- outcome{node.Name, w.moveNode(ctx, node, w.back)} }()
	}
	return nil
}

func (w *walker) collect(ctx context.Context) error {
	done := <-w.outcomes
	w.active = slices.DeleteFunc(w.active, func(c candidate) bool { return c.name == done.node })
	switch {
	case done.err == nil:
		w.moved++
	case errors.Is(done.err, host.ErrNodeGone) || errors.Is(done.err, errNodeDown):
		zerolog.Ctx(ctx).Warn().Str("node", done.node).Msg(done.err.Error())
		return nil
	}
	return done.err
}

// awaitNodes waits while every node that is left is down, or the window is full of others.
func (w *walker) awaitNodes(ctx context.Context) error {
	return w.Cluster.Until(ctx, func() (string, error) {
		candidates := w.candidates(w.due)
		if _, found := w.next(); found || len(candidates) == 0 {
			return "", nil
		}
		var down, held []string
		for _, node := range w.Cluster.Nodes() {
			i := slices.IndexFunc(candidates, func(c candidate) bool { return c.name == node.Name })
			if i >= 0 && candidates[i].down {
				down = append(down, node.Name)
			} else if i < 0 && ourCordon(node) {
				held = append(held, node.Name)
			}
		}
		if len(down) == 0 && len(held) > 0 {
			return "", fmt.Errorf("%s is still cordoned, and fills the window; name it with --node too", kube.Some(held))
		}
		return kube.Pending("node %s to be Ready again, or deleted", down), nil
	})
}
