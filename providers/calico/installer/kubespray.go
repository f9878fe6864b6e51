package installer

import (
	"strings"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/calico/internal/deployed"
)

// kubespray is Calico as Kubespray's playbooks install it.
type kubespray struct{ plain }

func (kubespray) Traits() Traits {
	return Traits{
		Name: plan.Kubespray, Precedence: 20, MakesPools: true,
		PinnedIn: inDaemonSet, ReappliedBy: "a run of cluster.yml, upgrade-cluster.yml or scale.yml",
	}
}

func (kubespray) Recognises(found deployed.Calico) bool {
	config := found.ConfigMap(found.DaemonSet.Namespace, "calico-config")
	return config != nil && strings.HasPrefix(config.Data["cluster_type"], "kubespray")
}

func (kubespray) PinByHand(_ *plan.Plan, method string) manual.Note {
	return manual.Note{Text: "in the inventory", Code: "calico_ip_auto_method: " + method}
}

func (kubespray) Cleanup(hosts host.Hosts) Cleanup {
	request := stopInstalling(plan.Kubespray, manual.Note{
		Text: "Set this in Kubespray's inventory, so that no playbook brings Calico back. No playbook needs to run now.",
		Code: "kube_network_plugin: cni\nkube_owner: root",
	})
	return Cleanup{Before: []Request{request}, Releases: hosts.Plan.Owners}
}
