package installer

import (
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/calico/internal/deployed"
)

const rke2Canal = "rke2-canal"

// rke2WithCanal is RKE2's default: one HelmChart with Canal's manifests, and no operator.
type rke2WithCanal struct{ plain }

func (rke2WithCanal) Traits() Traits {
	return Traits{Name: plan.RKE2, OnlyFor: "canal", Precedence: 70, MarksAsManager: true, Charts: []string{rke2Canal}}
}

func (rke2WithCanal) Recognises(found deployed.Calico) bool {
	return found.DaemonSet.Name == rke2Canal || HasCanalChart(found)
}

// HasCanalChart reports whether RKE2 installs Canal, and not Calico.
func HasCanalChart(found deployed.Calico) bool {
	return rke2Object(found, helmCharts, rke2Canal) != nil
}

func (rke2WithCanal) Advice() manual.Advice { return rke2{}.Advice() }

func (rke2WithCanal) Cleanup(hosts host.Hosts) Cleanup {
	return rke2Cleanup(hosts.Cluster, rke2Canal, rke2Canal)
}
