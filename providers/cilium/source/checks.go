package source

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/ciliumapi"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

func checks() []check.Check {
	found := func(in check.Input) stored.Details {
		d, _ := stored.Read(&in.Plan.From)
		return d
	}
	return []check.Check{{
		Name: "cilium-kube-proxy-replacement", Severity: check.Block, BeforeCleanup: true,
		Message: "Cilium serves Services in place of kube-proxy, and they would stop with it",
		Remedy:  "run kube-proxy, and set kubeProxyReplacement=false first",
		Find: func(in check.Input) []check.Violation {
			return check.All(settingsOf(in.Inventory).Differences(labels.Set{"kube-proxy-replacement": "false"}))
		},
	}, {
		Name: "cilium-settings", Severity: check.Block,
		Message: "Cilium has not been tested alongside another plugin with these settings",
		Remedy:  "change them with helm first",
		Find: func(in check.Input) []check.Violation {
			return check.All(untestedSettings(settingsOf(in.Inventory), found(in).Version))
		},
	}, {
		Name: "cilium-running-version", Severity: check.Block,
		Message: "the migration needs Cilium " + chart.OldestMinor + " or later, in a version that suits the cluster's pods",
		Remedy:  "bring it to " + chart.ProvenVersion + " first, with a tag in its image's name",
		Find: func(in check.Input) []check.Violation {
			if !chart.IsSupported(found(in).Version) {
				return check.When(true, in.Plan.From.Description)
			}
			return chart.TopologyLabels(in.Pods, found(in))
		},
	}, {
		Name: "cilium-not-a-release", Severity: check.Block,
		Message: "Cilium's settings must change during the run, and it is not a Helm release in " + kube.System,
		Remedy:  "have Helm take it over first, with \"helm install --take-ownership\"",
		Find: func(in check.Input) []check.Violation {
			return check.When(found(in).Release == "", kube.System+"/"+agents.DaemonSet)
		},
	}, {
		Name: "cilium-owner", Severity: check.Block, Waivable: true, BeforeCleanup: true,
		Message: "these manage Cilium, and would revert its settings or bring it back",
		Remedy:  "pause them until Cilium is out of Git",
		Find: func(in check.Input) (violations []check.Violation) {
			for _, o := range in.Plan.GitOps() {
				if owner.StateOf(o, in.Custom[owner.Resource(o)]) != owner.Paused {
					violations = append(violations, check.Violation{Object: o.String(), Remedy: "pause it: " + owner.PauseCommand(o)})
				}
			}
			return violations
		},
	}, {
		Name: "cilium-objects", Severity: check.Block, Waivable: true, BeforeCleanup: true,
		Message: "these ask Cilium for something that the new plugin will not do, and cleanup deletes them",
		Remedy:  "replace them with something else, and delete them",
		Find: func(in check.Input) (violations []check.Violation) {
			for resource, objects := range in.Custom {
				unsupported := ciliumapi.IsUserManaged(resource) && !ciliumapi.IsPolicy(resource)
				for _, object := range objects {
					violations = append(violations, check.When(unsupported, object.GetKind()+"/"+pods.Name(object))...)
				}
			}
			return violations
		},
	}, {
		Name: "cilium-serves-ingress", Severity: check.Block, Waivable: true, BeforeCleanup: true,
		Message: "Cilium is set to serve Ingresses, Gateways or announced addresses, which end with it",
		Remedy:  "move those to another controller, and turn the setting off",
		Find: func(in check.Input) []check.Violation {
			keys := []string{"enable-ingress-controller", "enable-gateway-api", "enable-l2-announcements"}
			config := settingsOf(in.Inventory).Effective()
			return check.All(slices.DeleteFunc(keys, func(key string) bool { return config[key] != "true" }))
		},
	}, {
		Name: "cilium-unhealthy", Severity: check.Block, Needs: check.Needs{inventory.Nodes, inventory.Pods},
		Message: "Cilium's agent is not Ready on these nodes, and its failures would be mistaken for the migration's",
		Remedy:  "fix it first",
		Find: func(in check.Input) []check.Violation {
			return in.AgentsUnready(inventory.Find(in.DaemonSets, kube.System, agents.DaemonSet))
		},
	}, agents.PodsStartingCheck()}
}
