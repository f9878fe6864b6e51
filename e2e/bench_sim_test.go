package e2e

import (
	"flag"
	"os"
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
	benchNodes   = flag.String("bench.nodes", "1000,100", "the sizes of the simulated clusters, each a multiple of 10")
	benchRestart = flag.Duration("bench.restart", 4*time.Minute, "how long a simulated pod takes to restart among 1,000 nodes; smaller clusters take their share of it")
)

// BenchmarkSimulated runs start with a window of 10%. A broken budget or window fails it.
func BenchmarkSimulated(b *testing.B) {
	for size := range strings.SplitSeq(*benchNodes, ",") {
		nodes, err := strconv.Atoi(size)
		must(b, err)
		b.Run(size+" nodes", func(b *testing.B) { benchmarkSimulated(b, nodes, *benchRestart*time.Duration(nodes)/1000) })
	}
}

func benchmarkSimulated(b *testing.B, nodes int, restart time.Duration) {
	programs, err := controlPlanePrograms()
	must(b, err)
	workloads := fleet.Workloads(nodes)
	cluster, placed, err := sim.StartCrowded(b.Context(), programs, nodes, workloads)
	must(b, err)
	s, floor := pointAt(b, cluster), fleet.Floor(placed, nodes/10)*restart.Seconds()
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
	others := s.Processes()
	others["simulation"] = os.Getpid()
	spent := cpuSince(b, others)
	running := s.launch(s.start("--max-unavailable", "10%", "--timeout", "20m")...)
	measured := make(chan usage, 1)
	go func() { measured <- running.watch() }()
	preparing := timed(func() { running.until("[walk] Move") })
	start := <-measured
	running.expect(0)
	s.proxy.Judge(nil)
	for program, seconds := range spent() {
		b.ReportMetric(seconds, program+"-cpu-s")
	}
	status := s.launch("status").measure()
	s.expectNoPodIn(sim.CalicoNet)
	evicted := 0
	for _, w := range workloads {
		evicted += s.Ended(w.Name)
	}
	report(b, map[string]float64{
		"restart-s": restart.Seconds(), "floor-s": floor, "start-s": start.wall.Seconds(), "preparing-s": preparing, "migrate-cpu-s": start.cpu.Seconds(), "x-floor": start.wall.Seconds() / floor,
		"evictions/pod": float64(evicted) / float64(nodes*fleet.PodsPerNode), "violations": float64(len(s.Violations())),
		"peak-MiB": max(start.peakMiB, plan.peakMiB), "plan-s": plan.wall.Seconds(), "status-s": status.wall.Seconds(),
		"requests/node": float64(requests.Load()) / float64(nodes), "cpu-ms/node": float64(start.cpu.Milliseconds()) / float64(nodes),
	})
}
