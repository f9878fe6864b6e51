package agents

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// ProvenConfig returns the settings that Cilium must have while it runs alongside another plugin.
func ProvenConfig() labels.Set {
	return labels.Set{
		"ipam":                                     "cluster-pool",
		"routing-mode":                             "tunnel",
		"datapath-mode":                            "veth",
		"enable-ipv4":                              "true",
		"enable-bpf-masquerade":                    "false",
		"enable-endpoint-routes":                   "false",
		"enable-host-firewall":                     "false",
		"enable-wireguard":                         "false",
		"enable-ipsec":                             "false",
		"enable-policy":                            "default",
		"enable-k8s-networkpolicy":                 "true",
		"enable-cilium-network-policy":             "true",
		"enable-cilium-clusterwide-network-policy": "true",
		"enable-non-default-deny-policies":         "true",
		"enable-icmp-rules":                        "true",
		"allow-localhost":                          "always",
		"policy-cidr-match-mode":                   "",
		"policy-audit-mode":                        "false",
		"identity-allocation-mode":                 "crd",
		"identity-management-mode":                 "agent",
		"disable-endpoint-crd":                     "false",
		"enable-cilium-endpoint-slice":             "false",
		"label-prefix-file":                        "",
	}
}

// UnmanagedPodConfig returns the settings that make agents tolerate another plugin's pods, and their shadow endpoints.
func UnmanagedPodConfig() map[string]string {
	return map[string]string{
		"enable-stale-cilium-endpoint-cleanup": "false",
		// When another plugin tears down a Cilium pod, its endpoint remains until the next garbage collection.
		"endpoint-gc-interval": "5s",
	}
}

// PassiveOperatorConfig returns the settings that keep the operator from deleting another plugin's pods, and from tainting
// nodes.
func PassiveOperatorConfig() labels.Set {
	return labels.Set{"unmanaged-pod-watcher-interval": "0", "set-cilium-node-taints": "false"}
}

// Differences describes each key that is set, but not to the wanted value.
func Differences(config map[string]string, wanted labels.Set) []string {
	var conflicts []string
	for key, wanted := range wanted {
		if actual := config[key]; actual != "" && actual != wanted {
			conflicts = append(conflicts, fmt.Sprintf("%s in %s (must be %q)", key, ConfigMap, wanted))
		}
	}
	slices.Sort(conflicts)
	return conflicts
}
