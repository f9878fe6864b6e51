package planner

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/kube/rollout"
	"example.com/cni-migrate/internal/podmove"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/internal/schedule"
	"example.com/cni-migrate/migrate/walk"
)

// What an estimate assumes where the cluster's pods do not show it.
const (
	usualRestart    = 30 * time.Second
	usualAgentStart = 15 * time.Second
	// slowestTask bounds the time for one of our own pods, which has no image to pull and little to do.
	slowestTask = 5 * time.Second
)

// How many pods a run starts one after the other. The figures are from the lab.
const (
	tasksToPrepare = 10
	tasksPerNode   = 3
	// agentsPerBatch are the old plugin's restart and the new one's start.
	agentsPerBatch = 2
)

// What the API server's writes take for each pod. The figures are from the simulated cluster.
const (
	bridgingTime = 4 * time.Millisecond
	handoverTime = 29 * time.Millisecond
)

// Estimate is how long start would take.
type Estimate struct {
	Seconds int `json:"seconds"`
	// RestartSeconds is what a pod is taken to need from its eviction until its replacement is Ready.
	RestartSeconds int `json:"restartSeconds"`
	// MaxUnavailable is the window, in nodes.
	MaxUnavailable int `json:"maxUnavailable"`
	// Budget names the PodDisruptionBudget that holds the run back, if the window does not.
	Budget string `json:"budget,omitempty"`
}

func (e Estimate) String() string {
	limit := "a larger --max-unavailable would shorten it"
	if e.Budget != "" {
		limit = "PodDisruptionBudget " + e.Budget + " holds it back"
	}
	return fmt.Sprintf("about %s with --max-unavailable %d, if a pod restarts in %ds; %s",
		duration.HumanDuration(time.Duration(e.Seconds)*time.Second), e.MaxUnavailable, e.RestartSeconds, limit)
}

// forecast returns the order of the nodes, and the time for them all, up to where --nodes or --stop-after pauses the run.
func forecast(in check.Input, pace Pace) ([]string, *Estimate) {
	inv, p, wayOf := in.Inventory, in.Plan, in.Ways()
	rules := walk.Rules(p, len(inv.Nodes))
	simulate := func(due func(*corev1.Node) bool) schedule.Forecast {
		queue := schedule.New(rules)
		leaving := func(pod *corev1.Pod) bool { return pods.On(p.From, pod) && !wayOf(pod).InPlace }
		queue.Survey(inv.Indexed(), schedule.Work{Due: due, Marks: walk.Marks, Leaving: leaving})
		return queue.Forecast()
	}
	walked := simulate(pace.selects)
	if pace.StopAfter > 0 && pace.StopAfter < len(walked.Order) {
		first := sets.New(walked.Order[:pace.StopAfter]...)
		walked = simulate(func(node *corev1.Node) bool { return first.Has(node.Name) })
	}
	if len(walked.Order) == 0 {
		return nil, nil
	}
	// A node waits for its slowest pod.
	restart := startTime(inv.Pods, pods.Networked, 90, usualRestart)
	agentStart := startTime(inv.Pods, isAgent, 50, usualAgentStart)
	task := min(agentStart, slowestTask)
	batch := rollout.BatchSize(len(inv.Nodes))
	batches := time.Duration((len(inv.Nodes) + batch - 1) / batch)
	preparing := tasksToPrepare*task + batches*agentsPerBatch*agentStart + time.Duration(len(in.Leaving()))*bridgingTime

	waves := time.Duration(walk.Waves(len(walked.Order)-1, rules.Window))
	kept := keptRunning(in, walked.Order)
	restarts := time.Duration(float64(walked.Rounds) * (1 - kept.undrained) * float64(restart)).Round(time.Second)
	walking := max(restarts+waves*(tasksPerNode*task+kept.watch), time.Duration(kept.pods)*handoverTime)
	total := preparing + walking + (waves-1)*p.Soak
	return walked.Order, &Estimate{
		Seconds: int(total.Seconds()), RestartSeconds: int(restart.Seconds()), MaxUnavailable: rules.Window, Budget: walked.Budget,
	}
}

// keptPods describes the pods that some nodes move in place.
type keptPods struct {
	pods int
	// undrained is the share of the nodes that have no other pods.
	undrained float64
	// watch is for how long their readiness is watched on an average node.
	watch time.Duration
}

func keptRunning(in check.Input, nodes []string) (kept keptPods) {
	wayOf, drained, watched, counts := in.Ways(), sets.New[string](), map[string]time.Duration{}, map[string]int{}
	for _, pod := range in.Leaving() {
		if node := pod.Spec.NodeName; wayOf(pod).InPlace {
			watched[node] = max(watched[node], podmove.TimeToTurnUnready(pod))
			counts[node]++
		} else {
			drained.Insert(node)
		}
	}
	for _, node := range nodes {
		kept.pods += counts[node]
		kept.watch += watched[node]
		if counts[node] > 0 && !drained.Has(node) {
			kept.undrained++
		}
	}
	kept.undrained /= float64(len(nodes))
	kept.watch /= time.Duration(len(nodes))
	return kept
}

// isAgent is true of pods that start as a network plugin's do, such as the old plugin's own and kube-proxy's.
func isAgent(pod *corev1.Pod) bool { return pod.Spec.HostNetwork && pods.OwnedBy(pod, "DaemonSet") }

// startTime is the time within which that percentage of the chosen pods became Ready, or usual if none shows it.
// A pod that has been unready since tells nothing.
func startTime(all []*corev1.Pod, chosen func(*corev1.Pod) bool, percentage int, usual time.Duration) time.Duration {
	var times []time.Duration
	for _, pod := range all {
		if pod.CreationTimestamp.IsZero() || !chosen(pod) {
			continue
		}
		for _, c := range pod.Status.Conditions {
			took := c.LastTransitionTime.Sub(pod.CreationTimestamp.Time)
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && took >= 0 && took < 10*time.Minute {
				times = append(times, took)
			}
		}
	}
	if len(times) == 0 {
		return usual
	}
	slices.Sort(times)
	return max(time.Second, times[len(times)*percentage/100])
}
