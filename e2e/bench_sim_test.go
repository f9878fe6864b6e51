package e2e

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/fleet"
	"example.com/cni-migrate/e2e/internal/proxy"
	"example.com/cni-migrate/e2e/internal/sim"
)

var (
	benchNodes   = flag.String("bench.nodes", "100,1000", "the sizes of the simulated clusters, each a multiple of 10")
	benchRestart = flag.Duration("bench.restart", 4*time.Minute, "how long a simulated pod takes to restart among 1,000 nodes; smaller clusters take their share of it")
)

// fleetManifest gives its pods what a usual one has, since their size is most of migrate's memory.
const fleetManifest = `
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s, team: %[1]s, tier: backend}, annotations: {prometheus.io/scrape: "true"}}
    spec:
      containers:
      - {name: main, image: sim.test/main, ports: [{name: http, containerPort: 80}], resources: {requests: {cpu: 100m, memory: 128Mi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: %[1]s, name: %[2]s}
spec: {maxUnavailable: %[4]d, selector: {matchLabels: {app: %[2]s}}}
`

// deploy starts the workloads, and returns those of each node's pods.
func (s simulated) deploy(workloads []fleet.Workload) map[string][]fleet.Workload {
	byName := map[string]fleet.Workload{}
	for i, w := range workloads {
		if i == 0 || workloads[i-1].Namespace != w.Namespace {
			must(s.t, s.Apply(s.t.Context(), fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: default}}", w.Namespace)))
		}
		must(s.t, s.Apply(s.t.Context(), fmt.Sprintf(fleetManifest, w.Namespace, w.Name, w.Replicas, w.MaxUnavailable)))
		s.Hold(w.Name, w.Replicas-w.MaxUnavailable)
		byName[w.Name] = w
	}
	must(s.t, s.AwaitWorkloads(s.t.Context()))
	placed := map[string][]fleet.Workload{}
	for _, pod := range s.pods("team") {
		placed[pod.Spec.NodeName] = append(placed[pod.Spec.NodeName], byName[pod.Labels["app"]])
	}
	return placed
}

// BenchmarkSimulated runs start with a window of 10%. A broken budget or window fails it.
func BenchmarkSimulated(b *testing.B) {
	for size := range strings.SplitSeq(*benchNodes, ",") {
		nodes, err := strconv.Atoi(size)
		must(b, err)
		b.Run(size+" nodes", func(b *testing.B) { benchmarkSimulated(b, nodes, *benchRestart*time.Duration(nodes)/1000) })
	}
}

func benchmarkSimulated(b *testing.B, nodes int, restart time.Duration) {
	s, workloads := simulate(b, nodes), fleet.Workloads(nodes)
	floor := fleet.Floor(s.deploy(workloads), nodes/10) * restart.Seconds()
	s.AllowCordoned(nodes / 10)
	s.SetStartTime(restart)
	plan := s.launch("plan", "--max-unavailable", "10%").measure()

	var requests atomic.Int64
	s.proxy.Judge(func(r proxy.Request) proxy.Verdict {
		// The Lease is renewed by the clock, whatever the cluster's size.
		if r.Resource != "leases" {
			requests.Add(1)
		}
		return proxy.Verdict{}
	})
	start := s.launch(s.start("--max-unavailable", "10%", "--timeout", "20m")...).measure()
	s.proxy.Judge(nil)
	status := s.launch("status").measure()
	s.expectNoPodIn(sim.CalicoNet)
	evicted := 0
	for _, w := range workloads {
		evicted += s.Ended(w.Name)
	}
	report(b, map[string]float64{
		"restart-s": restart.Seconds(), "floor-s": floor, "start-s": start.wall.Seconds(), "x-floor": start.wall.Seconds() / floor,
		"evictions/pod": float64(evicted) / float64(nodes*fleet.PodsPerNode), "violations": float64(len(s.Violations())),
		"peak-MiB": max(start.peakMiB, plan.peakMiB), "plan-s": plan.wall.Seconds(), "status-s": status.wall.Seconds(),
		"requests/node": float64(requests.Load()) / float64(nodes), "cpu-ms/node": float64(start.cpu.Milliseconds()) / float64(nodes),
	})
}
