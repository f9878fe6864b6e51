// Package handover holds the steps of a run that moves pods while they run. The work on a node is the agent's.
package handover

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inplace"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/podmove"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/internal/probe"
	"example.com/cni-migrate/migrate/workflow"
)

// Source is the old plugin's share.
type Source interface {
	// NodeAddresses returns those that the node itself has in the old pod CIDR.
	NodeAddresses(*corev1.Node) []netip.Addr
}

// Target is the new plugin's share.
type Target interface {
	// RunPath returns the directory of its agent on each node.
	RunPath() string
	// OldRangeValues names its settings that only pods with old addresses need.
	OldRangeValues() []string
	// Remember has it go on knowing a pod that is about to be handed back, so that its policies never take that for a stranger.
	Remember(context.Context, *corev1.Pod) error
	// RouteToNode has every node send what is for the addresses to this one. With none, it ends that.
	RouteToNode(ctx context.Context, node string, addresses []netip.Addr) error
}

// Handover makes the steps. Each is empty unless the run moves pods in place.
type Handover struct {
	Hosts  host.Hosts
	Source Source
	Target Target
}

func (h Handover) step(step workflow.Step) workflow.Steps {
	return workflow.If(h.Hosts.Plan.Handover != nil, step)
}

func (h Handover) job(action inplace.Action, moving ...*corev1.Pod) inplace.Job {
	p := h.Hosts.Plan
	job := inplace.Job{Action: action, RunPath: h.Target.RunPath(), Old: p.From.CIDRs, New: p.To.CIDRs}
	for _, pod := range moving {
		one := inplace.Pod{Namespace: pod.Namespace, Name: pod.Name, Sandbox: pod.Annotations[p.Handover.SandboxAnnotation], Addresses: pods.Addresses(pod)}
		// The kubelet knows a static pod by another UID than its mirror has.
		if !pods.Static(pod) {
			one.UID = pod.UID
		}
		job.Pods = append(job.Pods, one)
	}
	return job
}

// Agent returns what moves the node's pods.
func (h Handover) Agent(node string) podmove.Agent {
	return func(ctx context.Context, action inplace.Action, moving []*corev1.Pod) ([]inplace.Result, error) {
		if action == inplace.HandBack {
			if err := kube.Each(ctx, moving, h.Target.Remember); err != nil {
				return nil, err
			}
		}
		report, err := h.Hosts.RunAgent(ctx, node, h.job(action, moving...))
		if err == nil && len(report.Results) != len(moving) {
			err = fmt.Errorf("the agent on %s answered for %d of %d pods", node, len(report.Results), len(moving))
		}
		switch {
		case err == nil || ctx.Err() != nil:
		case action == inplace.HandOver:
			err = fmt.Errorf(`%w; fix that, or evict the pods that are left with "migrate resume --move evict"`, err)
		default:
			err = fmt.Errorf(`%w; fix that, or evict the pods that are left with "migrate rollback --move evict"`, err)
		}
		return report.Results[:min(len(report.Results), len(moving))], err
	}
}

// Trial hands a probe over and back, on one node of the trial for each kernel. Its undo comes once all pods are back.
func (h Handover) Trial(prober probe.Prober) workflow.Steps {
	const summary = "Hand a probe with open connections over and back, and compare the entries that this writes with the new plugin's own"
	try := func(ctx context.Context) error {
		if !h.Hosts.Plan.Move.KeepsPods() {
			return nil
		}
		byKernel := map[string]bool{}
		nodes := slices.DeleteFunc(prober.Anchors(h.Hosts.Plan.To), func(anchor *corev1.Pod) bool {
			node := h.Hosts.Cluster.Cache.Node(anchor.Spec.NodeName)
			if node == nil || podmove.NodeHindrance(node) != "" || byKernel[node.Status.NodeInfo.KernelVersion] {
				return true
			}
			byKernel[node.Status.NodeInfo.KernelVersion] = true
			return false
		})
		err := kube.Each(ctx, nodes, func(ctx context.Context, anchor *corev1.Pod) error { return h.try(ctx, prober, anchor.Spec.NodeName) })
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf(`%w. No workload was touched; have pods evicted instead, with "migrate resume --move evict"`, err)
		}
		return err
	}
	erase := func(ctx context.Context) error { return h.everywhere(ctx, inplace.Erase) }
	return h.step(workflow.NewStep("trial-in-place", summary, try).UndoneBy("Remove the routes and rules of the pods that were moved in place", erase))
}

func (h Handover) try(ctx context.Context, prober probe.Prober, node string) error {
	return prober.WithProbe(ctx, node, h.Hosts.Plan.From, func(subject *corev1.Pod) (err error) {
		job := h.job(inplace.Try, subject)
		if job.Peers, job.Services, err = prober.Servers(ctx); err != nil {
			return err
		}
		report, err := h.Hosts.RunAgent(ctx, node, job)
		if err != nil {
			return err
		}
		if len(report.Results) != 1 || report.Results[0].Outcome != inplace.Moved {
			return fmt.Errorf("the probe on %s was not handed over: %v", node, report.Results)
		}
		zerolog.Ctx(ctx).Info().Msgf("a probe on %s kept its %d connections, there and back", node, report.Results[0].Flows)
		return nil
	})
}

func (h Handover) everywhere(ctx context.Context, action inplace.Action) error {
	return kube.Each(ctx, h.Hosts.Cluster.Cache.Nodes(), func(ctx context.Context, node *corev1.Node) error {
		_, err := h.Hosts.RunAgent(ctx, node.Name, h.job(action))
		return host.IgnoreNodeGone(err)
	})
}
