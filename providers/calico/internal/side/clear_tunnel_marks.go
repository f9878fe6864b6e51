package side

import (
	"context"
	_ "embed"
	"strconv"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/migrate/workflow"
)

//go:embed clear_tunnel_marks.sh
var clearTunnelMarksScript string

const stopClearingSummary = "Remove the rule that clears the marks of the other plugin's tunnel packets"

func (s Calico) marksKeeper() host.Keeper { return host.Keeper{Hosts: s.Hosts, Name: "tunnel-marks"} }

// ClearTunnelMarks returns the step that lets the other plugin's tunnel pass Felix, if kube-proxy runs in IPVS mode.
// Felix then numbers its pods in the upper bits of a packet's mark, and drops what a node sends with a number that it does not know.
// Cilium puts the sender's identity in those bits.
func (s Calico) ClearTunnelMarks() workflow.Steps {
	start := func(ctx context.Context) error {
		return s.marksKeeper().Start(ctx, host.Task{Script: clearTunnelMarksScript, Args: []string{"keep", strconv.Itoa(s.Peer.TunnelPort)}})
	}
	const summary = "Keep a rule on every node that clears the marks of the other plugin's tunnel packets, which Felix would drop"
	return workflow.If(s.Plan.KubeProxy.IPVS, workflow.NewStep("clear-tunnel-marks", summary, start).
		UndoneBy(stopClearingSummary, s.stopClearing).
		CheckedBy(s.marksKeeper().Present))
}

// StopClearingTunnelMarks returns the step that removes the rule, once one of the two plugins is gone.
func (s Calico) StopClearingTunnelMarks() workflow.Steps {
	return workflow.If(s.Plan.KubeProxy.IPVS, workflow.NewStep("stop-clearing-tunnel-marks", stopClearingSummary, s.stopClearing))
}

func (s Calico) stopClearing(ctx context.Context) error {
	return s.marksKeeper().Stop(ctx, host.Task{Name: "remove-marks-rule", Script: clearTunnelMarksScript, Args: []string{"remove"}})
}

// IPVSCheck says what IPVS mode means for a run that has Calico on either side.
func IPVSCheck() check.Check {
	return check.Check{
		Name: "kube-proxy-ipvs", Severity: check.Info, Needs: check.Needs{inventory.HostFacts},
		Message: "kube-proxy runs in IPVS mode, where Felix drops packets with Cilium's marks; " +
			"a rule on each node lets the tunnel's pass, but not those of Cilium's proxies",
		Remedy: "use no L7 or DNS rule in a policy of Cilium's while Calico runs",
		Find: func(in check.Input) []check.Violation {
			return check.When(in.Plan.KubeProxy.IPVS, "kube-system/kube-proxy")
		},
	}
}
