package paths

import (
	"example.com/cni-migrate/migrate/workflow"
	calicosource "example.com/cni-migrate/providers/calico/source"
	ciliumtarget "example.com/cni-migrate/providers/cilium/target"
)

func calicoToCilium() Path {
	return Path{From: "calico", To: "cilium", Runs: calicosource.Runs, Setups: calicosource.Setups(), Build: func(run Run) Migration {
		calico, cilium := calicosource.New(run.env()), ciliumtarget.New(run.env())
		k := newKit(run, pair{
			source: calico, sourcePolicies: calico.Policies(), sourceBGP: calico.BGP(),
			target: cilium, targetPolicies: cilium.Policies(), targetBGP: cilium.BGP(),
			bridge:         cilium.Bridge(calico.BridgePeer()),
			sourceHandover: calico, targetHandover: cilium,
		})
		p := run.Record.Plan
		return k.with(workflow.Procedure{
			Prepare: workflow.List(
				k.KubeProxy.Widen(),
				calico.PinAddress().Beside(cilium.Install(), k.Helpers.Start()),
				calico.AddPlaceholderPool(),
				calico.ClearTunnelMarks(),
				cilium.OwnCNIDirs(),
				cilium.Install().Beside(k.Probes.Start()),
				k.Policies.Guard(),
				k.Policies.Carry(),
				workflow.If(p.BGP, k.BGP.Share()),
				k.Helpers.Start(),
				k.Bridge.Start(),
				k.Probes.Start(),
				k.Trial,
				cilium.CompareIdentities(),
				cilium.RestartOnTrial(k.RetryTrial),
				k.Handover.Trial(k.Probes.Prober()),
			),
			Move: workflow.List(
				k.moveNodes(),
				k.Probes.Stop().Beside(calico.ReleaseAddresses()),
				calico.ReleaseAddresses(),
			),
			Cleanup: workflow.List(
				k.Policies.CarryLast(),
				workflow.If(p.BGP, k.BGP.Keep()),
				cilium.Promote(),
				workflow.If(p.To.Provisional, cilium.RestartAgents()),
				cilium.HandOverNodes(),
				workflow.If(p.BGP, k.BGP.Check()),
				k.MoveStragglers,
				k.Handover.Steer(),
				k.Bridge.Stop().Needing(k.Policies.StopFollowing),
				k.Policies.Close(),
				k.Helpers.Remove(),
				calico.Cleanup(), // these steps depend on Calico's installer
				k.Handover.Settle(),
				cilium.UnpinLinks(),
				k.KubeProxy.Narrow(),
				k.Probes.Verify(),
				k.Forget,
			),
		}, calico.FreeAddresses())
	}}
}
