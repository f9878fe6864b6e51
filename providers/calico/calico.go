// Package calico is the provider for Calico, whichever installer put it there.
package calico

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/providers"
)

const (
	// storageGroup is where Calico keeps its objects.
	storageGroup = "crd.projectcalico.org"
	// viewGroup is a view of it, and often absent. From 3.32 it can be CRDs that take its place.
	viewGroup = "projectcalico.org"
)

func stored(resource string) schema.GroupResource {
	return schema.GroupResource{Group: storageGroup, Resource: resource}
}

// New returns the provider.
func New() providers.Provider { return provider{} }

type provider struct{}

func (provider) Name() string { return "calico" }

func (provider) Play(role providers.Role, env *providers.Env) (providers.Part, bool) {
	if role != providers.Source {
		return providers.Part{}, false
	}
	s := source{env}
	return providers.Part{
		Reads:      reads,
		Propose:    propose,
		Checks:     checks(),
		Advice:     s.advice,
		PreMigrate: []providers.Step{s.pinAddress(), s.addPlaceholderPool(), s.releaseAddresses("release-addresses")},
		PerNode:    s.nodeSteps(),
		Return:     []providers.Step{s.releaseAddresses("free-addresses")},
		Cleanup:    s.removal(),
		Policies:   s.policies(),
		BGP:        s.bgp(),
		Bridge:     s.bridge(),
	}, true
}

func reads(resource schema.GroupResource) bool {
	bulky := []string{"ipamblocks", "ipamhandles", "blockaffinities"}
	installers := []schema.GroupResource{clusterConfigs.GroupResource(), helmCharts.GroupResource(), helmChartConfigs.GroupResource()}
	return slices.Contains([]string{storageGroup, viewGroup, operatorGroup, adminPolicyGroup}, resource.Group) && !slices.Contains(bulky, resource.Resource) ||
		slices.Contains(installers, resource) || owner.Reads(resource)
}

func checks() []check.Check {
	return slices.Concat(installChecks(), ownerChecks(), featureChecks(), settingChecks())
}

func (s source) removal() []providers.Step {
	stop := []providers.Step{s.removeAPIs(), s.stop()}
	if operated(s.Plan.Installer) {
		// A running operator would put its webhooks back.
		stop = []providers.Step{s.uninstall(), s.removeOperator(), s.removeAPIs()}
	}
	return slices.Concat(s.askInstaller(false), stop, []providers.Step{s.cleanHosts()}, s.askInstaller(true), []providers.Step{s.deleteObjects()})
}

// source is Calico as the plugin that is left.
type source struct{ *providers.Env }

// details is Calico's part of the stored plan.
type details struct {
	// Namespace and DaemonSet name calico-node, and PodLabels select its pods.
	Namespace string            `json:"namespace"`
	DaemonSet string            `json:"daemonSet"`
	PodLabels map[string]string `json:"podLabels"`
	// pin is IPv4's.
	pin
	IPv6 pin `json:"ipv6,omitzero"`
	// OperatorNamespace is where the operator runs. OwnsNamespace is true if that is there for it alone.
	OperatorNamespace string `json:"operatorNamespace,omitempty"`
	OwnsNamespace     bool   `json:"ownsNamespace,omitempty"`
	// Group is the API group that Calico stores its objects in.
	Group string `json:"group,omitempty"`
	// Directories are Calico's own on each node.
	Directories []string `json:"directories"`
}

func (s source) details() (details, error) {
	var d details
	if err := json.Unmarshal(s.Plan.From.Details, &d); err != nil || d.Namespace == "" || len(d.PodLabels) == 0 {
		return d, fmt.Errorf("the run's record does not say where Calico runs: %s", s.Plan.From.Details)
	}
	return d, nil
}

// stored returns one of Calico's resources, in the group that this cluster stores it in.
func (s source) stored(resource string) schema.GroupVersionResource {
	if d, _ := s.details(); d.Group == viewGroup {
		return schema.GroupVersionResource{Group: viewGroup, Version: "v3", Resource: resource}
	}
	return stored(resource).WithVersion("v1")
}
