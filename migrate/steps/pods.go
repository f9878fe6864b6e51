package steps

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/podmove"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/state"
)

// Pods knows which pods must leave a network, and how to move them.
type Pods struct {
	hosts  host.Hosts
	ledger *podmove.Ledger
	// self is the pod that this command runs in, or nil.
	self func() *corev1.Pod
}

// NewPods returns the Pods of a run.
func NewPods(hosts host.Hosts, record *state.Record) Pods {
	return Pods{
		hosts:  hosts,
		ledger: podmove.NewLedger(hosts.Cluster, record.Run, record.StartedAt),
		self:   sync.OnceValue(func() *corev1.Pod { return pods.Self(hosts.Cluster.Cache.Pods()) }),
	}
}

// leaving returns a test for the pods that must leave the network. It spares the probes, and this command's own pod.
func (p Pods) leaving(network plan.Network) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		if !pods.On(network, pod) || pods.Ours(pod) {
			return false
		}
		self := p.self()
		return self == nil || pod.UID != self.UID
	}
}

// anyOn reports whether the node has a pod that must leave the network.
func (p Pods) anyOn(node *corev1.Node, network plan.Network) bool {
	return slices.ContainsFunc(p.hosts.Cluster.Cache.PodsOn(node.Name), p.leaving(network))
}

// drainer moves a node's pods off the old network, or with back off the new one.
func (p Pods) drainer(node string, back bool) *podmove.Drainer {
	leaving, _ := networks(p.hosts.Plan, back)
	return &podmove.Drainer{
		Cluster: p.hosts.Cluster, Ledger: p.ledger, Node: node, Waivers: p.hosts.Plan.Waivers, Back: back,
		Leaving: p.leaving(leaving),
		Movers:  podmove.DefaultMovers(p.hosts.Cluster, p.ledger, p.hosts.RestartSandbox),

		ReadEmptyDirs: p.hosts.ReadEmptyDirs,
	}
}

// networks returns the one that pods leave, and the one that they move to.
func networks(p *plan.Plan, back bool) (leaving, arriving plan.Network) {
	if back {
		return p.To, p.From
	}
	return p.From, p.To
}
