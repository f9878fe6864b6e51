package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/nodeapi"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/migrate/walk"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/state"
)

// Two nodes prove the tunnel. More are tried only to reach further zones.
const (
	fewestOnTrial = 2
	mostOnTrial   = 6
)

// Trial starts a probe on the new network on a few nodes, and tests both networks before any workload moves.
// retry repeats only the tests.
func Trial(nodes walk.Tracker, helpers Helpers, probes *Probes, moving Pods) (step workflow.Step, retry workflow.Action) {
	const summary = "Test both networks, and the traffic between them, before any workload depends on the new one"
	t := trial{nodes, helpers, probes, moving}
	return workflow.NewStep(state.StepTrial, summary, t.run).Needing(t.endLeftovers, probes.start), t.judge
}

type trial struct {
	nodes   walk.Tracker
	helpers Helpers
	probes  *Probes
	moving  Pods
}

// endLeftovers switches back the nodes that a killed command left on the new plugin.
func (t trial) endLeftovers(ctx context.Context) error {
	for _, node := range t.nodes.Cluster.Cache.Nodes() {
		if walk.StateOf(node) != walk.OnTrial {
			continue
		}
		if err := t.end(ctx, t.nodes.Track(node)); host.IgnoreNodeGone(err) != nil {
			return err
		}
	}
	return nil
}

// run starts the anchors, one node at a time. The tests need no node to stay switched, so they run while the last is put back.
func (t trial) run(ctx context.Context) error {
	ready := slices.DeleteFunc(t.nodes.Cluster.Cache.Nodes(), func(node *corev1.Node) bool { return !pods.NodeReady(node) })
	lacking := slices.DeleteFunc(spread(ready, fewestOnTrial, mostOnTrial), func(node *corev1.Node) bool {
		return anyRunsOn(t.probes.prober.Anchors(t.nodes.Record.Plan.To), node)
	})
	verdict := sync.OnceValue(func() error { return t.judge(ctx) })
	var judging sync.WaitGroup
	defer judging.Wait()
	for i, node := range lacking {
		started := func() {
			if i == len(lacking)-1 {
				judging.Go(func() { _ = verdict() }) // its result is returned below
			}
		}
		if err := t.startAnchor(ctx, t.nodes.Track(node), started); host.IgnoreNodeGone(err) != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
	}
	return verdict()
}

// startAnchor switches a cordoned node for just as long as it takes to start one probe. It calls started once that runs.
func (t trial) startAnchor(ctx context.Context, node *walk.Node, started func()) error {
	if err := node.Become(ctx, walk.OnTrial); err != nil {
		return err
	}
	to := t.nodes.Record.Plan.To
	err := node.Patch(ctx, walk.Cordon, nodeapi.SetLabel(mark.Plugin, to.Plugin))
	if err == nil {
		err = t.helpers.awaitNode(ctx, node)
	}
	if err == nil {
		_, err = t.probes.prober.StartAnchor(ctx, node.Name, to)
	}
	if ctx.Err() != nil {
		return err
	}
	if err == nil {
		started()
	}
	return cmp.Or(err, t.end(ctx, node))
}

// end puts the node back, and with it any pod that happened to start there meanwhile.
func (t trial) end(ctx context.Context, node *walk.Node) error {
	if err := node.Patch(ctx, nodeapi.RemoveLabel(mark.Plugin)); err != nil {
		return err
	}
	if err := t.helpers.awaitNode(ctx, node); err != nil {
		return err
	}
	if err := node.Patch(ctx, walk.Uncordon); err != nil {
		return err
	}
	if err := t.moving.drainer(node.Name, true).Rest(ctx); err != nil {
		return err
	}
	return node.Become(ctx, walk.Pending)
}

func (t trial) judge(ctx context.Context) error {
	from, to := t.nodes.Record.Plan.From, t.nodes.Record.Plan.To
	anchors := t.probes.prober.Anchors(to)
	if len(anchors) == 0 {
		return errors.New("every node of the trial has gone down; repair them")
	}
	return kube.Each(ctx, anchors, func(ctx context.Context, anchor *corev1.Pod) error {
		results, err := t.probes.prober.VerifyProbe(ctx, anchor, from, to)
		if err != nil {
			return err
		}
		return t.probes.judge(ctx, anchor.Spec.NodeName, results)
	})
}
