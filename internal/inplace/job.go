// Package inplace holds what the commands and the node agent exchange to move running pods: a Job, and its Report.
package inplace

import (
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// MostPods is how many a Job may have, so that its Report fits into a pod's termination message.
const MostPods = 20

// Action is what a Job does on its node.
type Action string

// The actions.
const (
	// HandOver gives the pods to the new plugin, and HandBack to the old one.
	HandOver Action = "hand-over"
	HandBack Action = "hand-back"
	// Try does both with one probe, while it has open connections.
	Try Action = "try"
	// KeepRoutes has the node keep today's routes to old addresses until Steer, whatever routes the new plugin adds.
	KeepRoutes Action = "keep-routes"
	// Steer has the node reach old addresses without the old plugin's tunnel and routes, so that those can go.
	Steer Action = "steer"
	// Settle removes what Steer added and no pod needs, once the old plugin has gone.
	Settle Action = "settle"
	// Erase removes all that the agent has left on the node, at the end of a rollback.
	Erase Action = "erase"
)

// Job is one run of the agent.
type Job struct {
	// ID lets a second agent find the report of the first.
	ID     string `json:"id"`
	Action Action `json:"action"`
	// RunPath is the directory of the new plugin's agent.
	RunPath string `json:"runPath"`
	// Old and New are the pod CIDRs.
	Old  []netip.Prefix `json:"old"`
	New  []netip.Prefix `json:"new"`
	Pods []Pod          `json:"pods,omitempty"`
	// Peers and Services are the HTTP servers that Try connects to.
	Peers    []netip.AddrPort `json:"peers,omitempty"`
	Services []netip.AddrPort `json:"services,omitempty"`
	// Await are addresses of other nodes that the new plugin must have a route to before Steer acts.
	Await []netip.Addr `json:"await,omitempty"`
	// Own are this node's addresses in the old pod CIDR.
	Own []netip.Addr `json:"own,omitempty"`
}

// Pod is a running pod of the node.
type Pod struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	UID       types.UID    `json:"uid,omitempty"`
	Sandbox   string       `json:"sandbox"`
	Addresses []netip.Addr `json:"addresses"`
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// Outcome is what became of one pod.
type Outcome string

// The outcomes. After any but the first, the pod is where it was.
const (
	Moved Outcome = "moved"
	// Declined is a pod that cannot be moved in place.
	Declined Outcome = "declined"
	// Gone is a pod whose sandbox is not on the node.
	Gone Outcome = "gone"
)

// Result is the outcome for one pod.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	// Pause is how long the pod's packets were held.
	Pause time.Duration `json:"pause,omitempty"`
	Flows int           `json:"flows,omitempty"`
}

// Report is the agent's answer.
type Report struct {
	// Results are those of the first pods of the Job. If there is an Error, it came at the next.
	Results []Result `json:"results,omitempty"`
	Error   string   `json:"error,omitempty"`
	// Kept is true if Settle found connections that use the node's own old addresses, which it therefore keeps.
	Kept bool `json:"kept,omitempty"`
}
