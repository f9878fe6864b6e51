package chart

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

const topologyPrefix = "topology.kubernetes.io"

// TopologyLabels finds the pod labels that Cilium 1.18 may count toward identities, and that the bridge leaves out as later
// versions do. Kubernetes 1.35 copies them from each node to its pods.
func TopologyLabels(pods []*corev1.Pod, d stored.Details) []check.Violation {
	excluded := slices.ContainsFunc(d.Identity.Labels, func(filter string) bool {
		return strings.HasSuffix(strings.ReplaceAll(filter, `\`, ""), "!"+topologyPrefix)
	})
	if !Predates(d.Version, "1.19") || excluded {
		return nil
	}
	for _, pod := range pods {
		for key := range pod.Labels {
			if strings.HasPrefix(key, topologyPrefix+"/") && !pod.Spec.HostNetwork {
				return []check.Violation{{Object: d.Version,
					Detail: "before 1.19, it may put the pods' labels " + topologyPrefix + "/* in identities",
					Remedy: "add '!" + topologyPrefix + "' to the Helm value \"labels\", or use Cilium " + ProvenVersion}}
			}
		}
	}
	return nil
}
