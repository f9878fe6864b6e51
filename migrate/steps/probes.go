package steps

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/internal/probe"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/state"
)

// oldAnchors is how many probes stay on the old network. Once all nodes have switched, no more can be made.
const oldAnchors = 3

const removeProbesSummary = "Remove the probe pods"

// Journal keeps what the report will show.
type Journal interface {
	Note(context.Context, *state.Record, journal.Entry)
}

// Admitter keeps the user's cluster-wide policies off the probes, or ends that.
type Admitter interface {
	AdmitProbes(ctx context.Context, admit bool) error
}

// Probes are our own pods, between which real traffic proves a network. An anchor is one that stays for others to talk to.
type Probes struct {
	prober   probe.Prober
	record   *state.Record
	journal  Journal
	policies Admitter
	// anchoring keeps nodes that move side by side from each starting anchors.
	anchoring sync.Mutex
}

// NewProbes returns the Probes of a run.
func NewProbes(hosts host.Hosts, record *state.Record, journal Journal, policies Admitter) *Probes {
	prober := probe.NewVerifier(hosts, func() bool { return record.DNSBarred })
	return &Probes{prober: prober, record: record, journal: journal, policies: policies}
}

// Prober returns what starts probes and tries them.
func (p *Probes) Prober() probe.Prober { return p.prober }

// Start starts the anchors of the old network.
func (p *Probes) Start() workflow.Step {
	const summary = "Start a few probe pods on the old network, which stay until every node has moved"
	return workflow.NewStep(state.StepStartProbes, summary, p.start).WithHeadStart(p.startPods).UndoneBy(removeProbesSummary, p.remove)
}

// Stop removes all probes. Their pods are gone before its own action begins, which waits for their namespace.
func (p *Probes) Stop() workflow.Step {
	return workflow.NewStep(state.StepStopProbes, removeProbesSummary, p.awaitRemoval).Needing(p.removePods).CheckedBy(p.prober.Absent)
}

// startPods is start without the exemption from policy, which the anchors need only once they are tried.
func (p *Probes) startPods(ctx context.Context) error {
	if err := p.prober.Prepare(ctx); err != nil {
		return err
	}
	if err := p.prober.RemoveStrays(ctx); err != nil {
		return err
	}
	return p.ensureAnchors(ctx, p.record.Plan.From, oldAnchors)
}

func (p *Probes) start(ctx context.Context) error {
	if err := p.prepare(ctx); err != nil {
		return err
	}
	return p.ensureAnchors(ctx, p.record.Plan.From, oldAnchors)
}

func (p *Probes) prepare(ctx context.Context) error {
	if err := p.prober.Prepare(ctx); err != nil {
		return err
	}
	if err := p.policies.AdmitProbes(ctx, true); err != nil {
		return err
	}
	return p.prober.RemoveStrays(ctx)
}

func (p *Probes) remove(ctx context.Context) error {
	if err := p.removePods(ctx); err != nil {
		return err
	}
	return p.awaitRemoval(ctx)
}

// removePods ends the probes' exemption from policy before their namespace goes, so that it never covers another namespace
// of that name.
func (p *Probes) removePods(ctx context.Context) error {
	if err := p.policies.AdmitProbes(ctx, false); err != nil {
		return err
	}
	return p.prober.DeleteAll(ctx)
}

// awaitRemoval ends the exemption again, in case an edit of the policies was translated while the namespace was there.
func (p *Probes) awaitRemoval(ctx context.Context) error {
	if err := p.prober.AwaitAbsent(ctx); err != nil {
		return err
	}
	return p.policies.AdmitProbes(ctx, false)
}

// During gives work a namespace for probes, and removes it again unless the run still needs it.
func (p *Probes) During(ctx context.Context, work workflow.Action) error {
	return p.around(ctx, p.prepare, work)
}

func (p *Probes) around(ctx context.Context, prepare, work workflow.Action) error {
	if err := prepare(ctx); err != nil {
		return err
	}
	err := work(ctx)
	needed := p.record.Open() && p.record.Between(state.StepStartProbes, state.StepStopProbes)
	if needed || ctx.Err() != nil {
		return err
	}
	if removeErr := p.remove(ctx); removeErr != nil {
		return errors.Join(err, removeErr)
	}
	return err
}

// ensureAnchors tops a network's anchors up, as far as there are nodes that give new pods that network.
func (p *Probes) ensureAnchors(ctx context.Context, network plan.Network, count int) error {
	p.anchoring.Lock()
	defer p.anchoring.Unlock()
	anchors := p.prober.Anchors(network)
	missing := count - len(anchors)
	if missing <= 0 {
		return nil
	}
	free := slices.DeleteFunc(p.prober.Cluster.Cache.Nodes(), func(node *corev1.Node) bool {
		return !pods.NodeReady(node) || host.Wanted(node, p.record.Default) != network.Plugin || anyRunsOn(anchors, node)
	})
	return kube.Each(ctx, spread(free, missing, missing), func(ctx context.Context, node *corev1.Node) error {
		_, err := p.prober.StartAnchor(ctx, node.Name, network)
		return host.IgnoreNodeGone(err)
	})
}

// judge journals the results of a node, and returns an error if a path is broken and not waived.
func (p *Probes) judge(ctx context.Context, node string, results []probe.Result) error {
	p.journal.Note(ctx, p.record, journal.Entry{Node: node, Event: journal.Verified, Paths: results})
	err := probe.Judge(results)
	switch {
	case err == nil:
		zerolog.Ctx(ctx).Info().Msgf("%d connectivity checks from and to %s passed", len(results), node)
	case p.record.Plan.Waivers.Cover(check.BrokenPaths, node):
		zerolog.Ctx(ctx).Warn().Msgf("waived: %s", err)
		return nil
	}
	return err
}

func anyRunsOn(probes []*corev1.Pod, node *corev1.Node) bool {
	return slices.ContainsFunc(probes, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
}

// spread picks one node from each zone, and from the control plane, since firewalls run between those.
// It picks more to reach least, and stops at most.
func spread(nodes []*corev1.Node, least, most int) []*corev1.Node {
	type group struct {
		zone         string
		controlPlane bool
	}
	seen := sets.New[group]()
	var picked, spare []*corev1.Node
	for _, node := range nodes {
		if g := (group{node.Labels[corev1.LabelTopologyZone], pods.ControlPlane(node)}); seen.Has(g) {
			spare = append(spare, node)
		} else {
			seen.Insert(g)
			picked = append(picked, node)
		}
	}
	count := min(max(least, len(picked)), most, len(nodes))
	return append(picked, spare...)[:count]
}
