package cilium

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/pods"
)

// with gives a check what propose has found.
func with(find func(check.Input, details) []string) func(check.Input) []string {
	return func(in check.Input) []string {
		d, err := detailsOf(in.Plan)
		if err != nil {
			return nil
		}
		return find(in, d)
	}
}

func installChecks() []check.Check {
	return []check.Check{{
		Name: "cilium-present", Severity: check.Block,
		Message: "Cilium is here already, or was; its old state would mislead the new one, and a rollback deletes all of Cilium",
		Remedy:  "uninstall it, and delete its CRDs and its state on the nodes",
		Find: func(in check.Input) []string {
			return slices.Concat(
				check.Where(in.DaemonSets, func(set *appsv1.DaemonSet) string { return pods.Name(set) },
					func(set *appsv1.DaemonSet) bool { return set.Name == agentSet }),
				check.Where(in.CRDs, schema.GroupResource.String, func(r schema.GroupResource) bool { return r.Group == group && !isTetragons(r) }),
				check.When(in.ConfigMap(configName) != nil, "ConfigMap "+configName),
				check.When(in.ConfigMap(listConfigMap) != nil, "ConfigMap "+listConfigMap),
				in.HostsWhere(func(facts host.Facts) bool {
					return slices.ContainsFunc(facts.Links, func(link string) bool { return strings.HasPrefix(link, "cilium_") })
				}))
		},
	}, {
		Name: "cilium-version", Severity: check.Block,
		Message: "only Cilium " + provenMinor + " has been proven to keep policy enforced beside another plugin",
		Remedy:  "pass --chart-version " + provenVersion + ", and upgrade after cleanup",
		Find:    with(func(_ check.Input, d details) []string { return check.When(!isProven(d.Version), d.Version) }),
	}, {
		Name: "cilium-values", Severity: check.Block,
		Message: "your values conflict with what Cilium needs beside another plugin",
		Remedy:  "take them out, and change them with helm after cleanup; give the range with --pod-cidr",
		Find:    with(func(_ check.Input, d details) []string { return d.Conflicts }),
	}, {
		Name: "cni-dir-owner", Severity: check.Block,
		Message: "root does not own the CNI directories of these nodes, so Cilium cannot write to them",
		Remedy:  "chown them to root, or pass --set securityContext.privileged=true",
		Find: with(func(in check.Input, d details) []string {
			return in.HostsWhere(func(facts host.Facts) bool { return !facts.RootOwnsDirs && !d.Privileged })
		}),
	}, {
		Name: podsStarting, Severity: check.Block, Waivable: true,
		Message: "during cleanup: pods keep starting, and one that starts while an agent restarts is cut off by egress policies for up to half a minute",
		Remedy:  "hold rollouts and Jobs for the while",
	}}
}

// isTetragons reports whether a resource of Cilium's API group belongs to Tetragon, which shares the group.
func isTetragons(resource schema.GroupResource) bool {
	return !strings.HasPrefix(resource.Resource, "cilium")
}
