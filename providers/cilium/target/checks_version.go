package target

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/policy"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

// unfitVersion finds a version that is too old for any cluster, or for this one.
func unfitVersion(in check.Input, d stored.Details) []check.Violation {
	if !chart.IsSupported(d.Version) {
		return check.When(true, d.Version)
	}
	violations := chart.TopologyLabels(in.Pods, d)
	if chart.Predates(d.Version, "1.20") && in.Policy.Set != nil {
		violations = append(violations, ambiguousPortNames(in.Policy.Set)...)
	}
	return violations
}

// ambiguousPortNames finds the egress rules that name a port which pods number differently. Before 1.20, Cilium looks such a
// name up among all pods, and drops the rule if they disagree.
func ambiguousPortNames(set *policy.Set) (violations []check.Violation) {
	type number struct {
		protocol corev1.Protocol
		port     int32
	}
	numbers, ambiguous := map[string]number{}, map[string]bool{}
	for _, pod := range set.Pods {
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				this := number{cmp.Or(port.Protocol, corev1.ProtocolTCP), port.ContainerPort}
				if other, seen := numbers[port.Name]; seen && other != this && port.Name != "" {
					ambiguous[port.Name] = true
				}
				numbers[port.Name] = this
			}
		}
	}
	for _, p := range set.Policies() {
		for _, rule := range p.Rules[policy.Egress] {
			for _, box := range rule.Boxes {
				if ambiguous[box.PortName] {
					violations = append(violations, check.Violation{Object: p.ID(),
						Detail: "before 1.20, it drops an egress rule for the port \"" + box.PortName + "\", which pods number differently",
						Remedy: "give the port's number in the policy, or pass --chart-version " + chart.ProvenVersion})
				}
			}
		}
	}
	return violations
}
