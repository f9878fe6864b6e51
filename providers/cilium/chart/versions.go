package chart

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/shadow"
)

const (
	// ProvenMinor is the one that every scenario has tested. Shadow endpoints are not a feature of Cilium, so nothing
	// promises that they work on another minor.
	ProvenMinor = "1.20"
	// ProvenVersion is the release of it that is installed by default.
	ProvenVersion = ProvenMinor + ".5"
	// OldestMinor is the first that serves the BGP resources as cilium.io/v2.
	OldestMinor = "1.18"
)

// IsProven reports whether a version is of the tested minor.
func IsProven(version string) bool {
	return strings.HasPrefix(strings.TrimPrefix(version, "v"), ProvenMinor+".")
}

// IsSupported reports whether a version is of OldestMinor or later.
func IsSupported(text string) bool {
	_, err := version.ParseGeneric(text)
	return err == nil && !Predates(text, OldestMinor)
}

// Predates reports whether a version is known to be older than a minor. A prerelease counts as its minor.
func Predates(text, minor string) bool {
	parsed, err := version.ParseGeneric(text)
	return err == nil && parsed.LessThan(version.MustParseGeneric(minor))
}

// ProvenConfig returns the settings that a version of Cilium must have while it runs alongside another plugin.
func ProvenConfig(version string) labels.Set {
	wanted := agents.ProvenConfig()
	if Predates(version, "1.19") {
		// These replace parts of kube-proxy. Later, only kube-proxy-replacement does.
		wanted = labels.Merge(wanted, labels.Set{"enable-node-port": "false", "enable-host-port": "false", "enable-external-ips": "false"})
	}
	return wanted
}

// IdentitySettings returns what the bridge must know to describe a pod as agents of this version and these settings do.
func IdentitySettings(version string, config map[string]string) shadow.Settings {
	s := shadow.SettingsOf(config)
	s.NoPortLabels, s.NoServiceAccount = Predates(version, "1.20"), Predates(version, "1.19")
	return s
}

// olderChartSettings returns what an older chart needs besides. It may heed enableIdentityMark only when Cilium is chained.
func olderChartSettings(version string) []setting {
	if !Predates(version, "1.20") {
		return nil
	}
	return []setting{{path: "extraConfig.enable-identity-mark", value: "false", droppable: anyUpgrade}}
}

// ignoredValues describes the settings that a chart of an untested minor has left out of the ConfigMap despite our values.
// The agent's default for each of them is not what we need.
func ignoredValues(version string, config map[string]string) (conflicts []string) {
	if IsProven(version) {
		return nil
	}
	for _, key := range []string{"enable-identity-mark", "enable-host-legacy-routing", "cluster-pool-ipv4-cidr", lockdownKey} {
		if config[key] == "" {
			conflicts = append(conflicts, key+" in "+agents.ConfigMap+" (chart "+version+" leaves it out; use "+ProvenVersion+")")
		}
	}
	return conflicts
}
