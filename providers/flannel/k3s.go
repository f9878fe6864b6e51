package flannel

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/fault"
)

var errK3s = fault.Refused("k3s runs Flannel and its policy controller inside its own process, and moves the CNI directories " +
	"when they are turned off, so it cannot be migrated live; \"migrate runbook --installer k3s\" prints the way by hand")

func runsInsideK3s(node *corev1.Node) bool {
	return strings.Contains(node.Status.NodeInfo.KubeletVersion, "+k3s") && node.Annotations[annotationPrefix+"backend-type"] != ""
}
