package calico

import (
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/pods"
)

const (
	oldestMinor = 26
	newestMinor = 32
)

// of makes a check out of a question about the installation. Checks run after propose, which has
// reported any failure to detect it.
func of(find func(installation) []string) func(check.Input) []string {
	return func(in check.Input) []string {
		found, err := detect(in.Inventory)
		if err != nil {
			return nil
		}
		return find(found)
	}
}

func installChecks() []check.Check {
	return []check.Check{{
		Name: "calico-owner", Severity: check.Block, BeforeCleanup: true,
		Message: "something owns Calico, and would revert changes to it or bring it back",
		Remedy:  "only a Calico applied from its manifests is supported",
		Find:    of(installation.owners),
	}, {
		Name: "calico-version", Severity: check.Block, Waivable: true,
		Message: "this is not a Calico from 3.26 to 3.32, or its image does not say",
		Remedy:  "upgrade Calico first",
		Find: of(func(i installation) []string {
			_, minor := i.version()
			return check.When(minor < oldestMinor || minor > newestMinor, container(i.set, nodeContainer).Image)
		}),
	}, {
		Name: "calico-datastore", Severity: check.Block,
		Message: "Calico's pools and policies are not in " + storageGroup + ", so they cannot be seen",
		Remedy:  "move Calico to the Kubernetes datastore with its v1 CRDs first",
		Find: of(func(i installation) []string {
			return slices.Concat(
				check.When(i.env(nodeContainer, "ETCD_ENDPOINTS") != "" || variable(container(i.set, nodeContainer), "ETCD_ENDPOINTS") != nil, "etcd"),
				check.When(slices.ContainsFunc(i.CRDs, func(r schema.GroupResource) bool { return r.Group == "projectcalico.org" }), "CRDs of projectcalico.org/v3"),
				check.When(len(i.pools) == 0, "no IPPool"))
		}),
	}, {
		Name: "calico-not-the-network", Severity: check.Block,
		Message: "Calico only enforces policy here; something else hands out addresses or routes them",
		Remedy:  "only a cluster with Calico's own IPAM and routing is supported",
		Find: of(func(i installation) []string {
			var list struct {
				Plugins []struct {
					IPAM struct {
						Type string `json:"type"`
					} `json:"ipam"`
				} `json:"plugins"`
			}
			// The template is JSON but for one bare placeholder.
			_ = json.Unmarshal([]byte(strings.ReplaceAll(i.env(installContainer, "CNI_NETWORK_CONFIG"), "__CNI_MTU__", "0")), &list)
			found := slices.Concat(
				check.When(strings.EqualFold(i.env(nodeContainer, "CALICO_NETWORKING_BACKEND"), "none"), "backend none"),
				check.When(strings.Contains(i.env(nodeContainer, "CLUSTER_TYPE"), "canal"), "Canal"))
			if len(list.Plugins) > 0 && list.Plugins[0].IPAM.Type != "calico-ipam" {
				found = append(found, "IPAM "+list.Plugins[0].IPAM.Type)
			}
			return found
		}),
	}, {
		Name: "calico-extras", Severity: check.Block, BeforeCleanup: true,
		Message: "cleanup does not know how to remove these parts of Calico",
		Remedy:  "remove them first; delete the APIService v3.projectcalico.org before its server",
		Find: of(func(i installation) []string {
			calicos := func(spec corev1.PodSpec) bool {
				return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
					return strings.Contains(c.Image, "calico/") || c.Name == nodeContainer
				})
			}
			return slices.Concat(
				check.Where(i.DaemonSets, nameOf, func(set *appsv1.DaemonSet) bool { return set != i.set && calicos(set.Spec.Template.Spec) }),
				check.Where(i.Deployments, nameOf, func(d *appsv1.Deployment) bool {
					return calicos(d.Spec.Template.Spec) && (d.Namespace != i.set.Namespace || !slices.Contains(deployments, d.Name))
				}))
		}),
	}, {
		Name: "calico-unhealthy", Severity: check.Block,
		Message: "calico-node is not Ready on these nodes, and its faults would be blamed on the move",
		Remedy:  "mend it first",
		Find: of(func(i installation) []string {
			served := map[string]bool{}
			for _, pod := range i.Pods {
				if pods.OwnedBy(pod, "DaemonSet") && pods.Workload(pod) == pods.Name(i.set) && pods.Ready(pod) {
					served[pod.Spec.NodeName] = true
				}
			}
			return check.Where(i.Nodes, nameOf, func(node *corev1.Node) bool { return !served[node.Name] })
		}),
	}}
}

// owners names whatever manages Calico, by the marks that each leaves.
func (i installation) owners() []string {
	var owners []string
	for _, owner := range i.set.OwnerReferences {
		owners = append(owners, owner.Kind+" "+owner.Name)
	}
	for key, owner := range map[string]string{
		"addon.kops.k8s.io/name":           "kOps",
		"k0s.k0sproject.io/stack":          "k0s",
		"addonmanager.kubernetes.io/mode":  "the addon manager",
		"objectset.rio.cattle.io/hash":     "Rancher",
		"kustomize.toolkit.fluxcd.io/name": "Flux",
		"helm.toolkit.fluxcd.io/name":      "Flux",
		"argocd.argoproj.io/tracking-id":   "Argo CD",
		"argocd.argoproj.io/instance":      "Argo CD",
		"meta.helm.sh/release-name":        "Helm",
		"kapp.k14s.io/app":                 "kapp",
		"resources.gardener.cloud/origin":  "Gardener",
		"config.k8s.io/owning-inventory":   "Config Sync",
	} {
		owners = append(owners, check.When(i.set.Labels[key] != "" || i.set.Annotations[key] != "", owner)...)
	}
	config := i.ConfigMap("calico-config")
	return slices.Concat(owners,
		// Before 3.0, this label is all that Argo CD leaves.
		check.When(i.set.Labels["app.kubernetes.io/instance"] != "" && len(owners) == 0, "application "+i.set.Labels["app.kubernetes.io/instance"]),
		check.When(slices.ContainsFunc(i.Deployments, func(d *appsv1.Deployment) bool { return d.Name == "tigera-operator" }), "the Tigera operator"),
		check.When(config != nil && strings.HasPrefix(config.Data["cluster_type"], "kubespray"), "Kubespray"),
		check.When(strings.HasPrefix(i.hostPath("cni-net-dir", ""), "/var/snap/microk8s/"), "MicroK8s"),
		check.When(slices.ContainsFunc(i.Nodes, func(n *corev1.Node) bool { return strings.Contains(n.Status.NodeInfo.KubeletVersion, "+rke2") }), "RKE2"))
}
