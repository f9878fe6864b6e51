package source

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
)

// untestedSettings describes the settings with which Cilium cannot run alongside another plugin, and the flags and variables
// that would defeat the run's values.
func untestedSettings(s agents.Settings, version string) []string {
	wanted := labels.Merge(chart.ProvenConfig(version), labels.Set{
		"enable-ipv6":              "false",
		"enable-ipv4-masquerade":   "true",
		"enable-bgp-control-plane": "false",
		"custom-cni-conf":          "false",
	})
	if s.Effective()["cni-chaining-mode"] != "portmap" {
		wanted["cni-chaining-mode"] = "none"
	}
	duringRun := labels.Merge(labels.Merge(agents.UnmanagedPodConfig(), agents.PassiveOperatorConfig()), coexistenceConfig())
	// The run turns masquerading off and on again, and replaces an MTU of 0.
	changed := []string{"enable-ipv4-masquerade"}
	if s.Agent["mtu"].Value == "0" {
		changed = append(changed, "mtu")
	}
	return slices.Concat(
		s.Differences(wanted),
		s.OverrideDifferences(duringRun),
		s.Agent.Present(append(changed, "config")...),
		s.Agent.Unreadable(slices.Concat(agents.IdentityKeys, []string{"mtu", "tunnel-port", "write-cni-conf-when-ready"})...),
		s.Operator.Unreadable("cluster-pool-ipv4-cidr"),
	)
}
