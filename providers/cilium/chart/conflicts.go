package chart

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/stored"
	"example.com/cni-migrate/providers/cilium/shadow"
)

const sctpKey = "enable-sctp"

// ConfigConflicts describes the settings that the migration cannot work with, whether a value, extraConfig, a flag or a
// variable sets them.
func ConfigConflicts(p *plan.Plan, d stored.Details, s agents.Settings) []string {
	return slices.Concat(
		s.Differences(requiredConfig(p, d)),
		s.OverrideDifferences(labels.Merge(configOfValues(p), agents.UnmanagedPodConfig())),
		// The run's CiliumNodeConfig empties the first, and cleanup restores it. Our CNI config is in the second.
		s.Agent.Present("write-cni-conf-when-ready", "read-cni-conf"),
		s.Bypasses(),
		s.Agent.Unreadable(slices.Concat(agents.IdentityKeys, []string{sctpKey, MapSizeKey})...),
	)
}

func requiredConfig(p *plan.Plan, d stored.Details) labels.Set {
	return labels.Merge(labels.Merge(ProvenConfig(d.Version), lockdownConfig(p)), labels.Set{
		"cni-chaining-mode":          "none",
		"cni-exclusive":              "false",
		"cluster-pool-ipv4-cidr":     strings.Join(p.To.In(plan.IPv4).Ranges(), " "),
		"enable-ipv6":                strconv.FormatBool(p.To.Has(plan.IPv6)),
		"enable-ipv4-masquerade":     strconv.FormatBool(p.To.Masquerades(plan.IPv4) && !p.To.Provisional),
		"enable-host-legacy-routing": "true",
		"enable-identity-mark":       "false",
		"prepend-iptables-chains":    "false",
		"kube-proxy-replacement":     "false",
	})
}

// configOfValues returns the other settings that our values result in. valueConflicts guards the values themselves.
func configOfValues(p *plan.Plan) labels.Set {
	wanted := labels.Merge(agents.PassiveOperatorConfig(), labels.Set{
		"tunnel-protocol":             "vxlan",
		"tunnel-port":                 strconv.Itoa(p.To.TunnelPort),
		"mtu":                         strconv.Itoa(p.To.PathMTU),
		"cluster-pool-ipv4-mask-size": strconv.Itoa(p.To.NodeBits),
	})
	if p.To.Has(plan.IPv6) {
		maps.Copy(wanted, labels.Set{
			"cluster-pool-ipv6-cidr":      strings.Join(p.To.In(plan.IPv6).Ranges(), " "),
			"cluster-pool-ipv6-mask-size": strconv.Itoa(p.To.NodeBits6),
			"enable-ipv6-masquerade":      strconv.FormatBool(p.To.Masquerades(plan.IPv6) && !p.To.Provisional),
		})
	}
	if p.BGP {
		maps.Copy(wanted, labels.Set{"enable-bgp-control-plane": "true", "bgp-secrets-namespace": kube.System,
			"enable-bgp-control-plane-status-report": "true"})
	}
	return wanted
}

// RunConflicts is ConfigConflicts for a run under way. It adds what has changed of the settings that the plan relies on.
func RunConflicts(p *plan.Plan, d stored.Details, s agents.Settings) []string {
	conflicts := ConfigConflicts(p, d, s)
	origin := func(key string) string {
		if override, set := s.Agent[key]; set {
			return override.Origin
		}
		return key + " in " + agents.ConfigMap
	}
	effective := s.Effective()
	if !sets.New(shadow.SettingsOf(effective).Labels...).Equal(sets.New(d.Identity.Labels...)) {
		conflicts = append(conflicts, fmt.Sprintf("%s (must be %q)", origin("labels"), strings.Join(d.Identity.Labels, " ")))
	}
	if size, err := strconv.Atoi(s.Agent[MapSizeKey].Value); err == nil && size < PlannedMapSize(p) {
		conflicts = append(conflicts, fmt.Sprintf("%s (must be at least %d)", origin(MapSizeKey), PlannedMapSize(p)))
	}
	if d.SCTP && effective[sctpKey] != "true" {
		conflicts = append(conflicts, origin(sctpKey)+` (must be "true")`)
	}
	return append(conflicts, s.Agent.Differences(d.Identity.ClusterConfig())...)
}
