package chart

import (
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/providers/cilium/internal/agents"
)

// These functions return values by dotted path, for helm.Values.Overlay. A source's release has them during the run.

// ManualRestarts has the agents restart only when we delete them, and not whenever their template changes.
func ManualRestarts() helm.Values { return helm.Values{StrategyValue: "OnDelete"} }

// SharedHost lets another plugin's routes, packet marks and iptables rules work, with a chart of this version.
func SharedHost(version string) helm.Values {
	return byPath(append(sharedHost(), olderChartSettings(version)...))
}

// UnmanagedPods has the operator and the agents leave another plugin's pods alone.
func UnmanagedPods() helm.Values {
	values := byPath(passiveOperator())
	for key, value := range agents.UnmanagedPodConfig() {
		values["extraConfig."+key] = value
	}
	return values
}

func byPath(all []setting) helm.Values {
	values := helm.Values{}
	for _, s := range all {
		values[s.path] = s.value
	}
	return values
}
