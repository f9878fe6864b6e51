package paths

import (
	"example.com/cni-migrate/migrate/features/bgp"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers/canal"
	ciliumtarget "example.com/cni-migrate/providers/cilium/target"
)

func canalToCilium() Path {
	return Path{From: "canal", To: "cilium", Runs: canal.Runs, Setups: canal.Setups(), Build: func(run Run) Migration {
		old, cilium := canal.New(run.env()), ciliumtarget.New(run.env())
		k := newKit(run, pair{
			source: old, sourcePolicies: old.Policies(), sourceBGP: bgp.None{},
			target: cilium, targetPolicies: cilium.Policies(), targetBGP: bgp.None{},
			bridge: cilium.Bridge(old.BridgePeer()),
		})
		return k.with(workflow.Procedure{
			Prepare: workflow.List(
				k.KubeProxy.Widen(),
				old.AddPlaceholderPool(),
				old.ClearTunnelMarks(),
				old.Flannel.KeepSources(),
				cilium.OwnCNIDirs(),
				cilium.Install(),
				k.Policies.Guard(),
				k.Policies.Carry(),
				k.Helpers.Start(),
				k.Bridge.Start(),
				k.Probes.Start(),
				k.Trial,
				cilium.CompareIdentities(),
				cilium.RestartOnTrial(k.RetryTrial),
			),
			Move: workflow.List(
				k.moveNodes(),
				k.Probes.Stop(),
			),
			Cleanup: workflow.List(
				k.Policies.CarryLast(),
				cilium.Promote(),
				workflow.If(run.Record.Plan.To.Provisional, cilium.RestartAgents()),
				cilium.HandOverNodes(),
				k.MoveStragglers,
				k.Bridge.Stop().Needing(k.Policies.StopFollowing),
				k.Policies.Close(),
				k.Helpers.Remove(),
				old.Cleanup(),
				cilium.UnpinLinks(),
				k.KubeProxy.Narrow(),
				k.Probes.Verify(),
				k.Forget,
			),
		}, old.Flannel.FreeAddresses())
	}}
}
