// Package calico is the provider for Calico, installed from its manifests.
package calico

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/providers"
)

// storageGroup is where Calico keeps its objects. projectcalico.org is only a view of it, and often absent.
const storageGroup = "crd.projectcalico.org"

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
		Reads: func(resource schema.GroupResource) bool {
			bulky := []string{"ipamblocks", "ipamhandles", "blockaffinities"}
			return resource.Group == storageGroup && !slices.Contains(bulky, resource.Resource) || resource.Group == adminPolicyGroup
		},
		Propose:    propose,
		Checks:     slices.Concat(installChecks(), featureChecks()),
		PreMigrate: []providers.Step{s.pinAddress(), s.addPlaceholderPool(), s.releaseAddresses("release-addresses")},
		PerNode:    s.nodeSteps(),
		Return:     []providers.Step{s.releaseAddresses("free-addresses")},
		Cleanup:    []providers.Step{s.stop(), s.cleanHosts(), s.deleteObjects()},
		Bridge:     s.bridge(),
	}, true
}

// source is Calico as the plugin that is left.
type source struct{ *providers.Env }

// details is Calico's part of the stored plan.
type details struct {
	// Namespace and DaemonSet name calico-node, and PodLabels select its pods.
	Namespace string            `json:"namespace"`
	DaemonSet string            `json:"daemonSet"`
	PodLabels map[string]string `json:"podLabels"`
	// Pin is the detection method to set, or "" if the present one is safe. Unpinned is what it replaces.
	Pin      string         `json:"pin,omitempty"`
	Unpinned *corev1.EnvVar `json:"unpinned,omitempty"`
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
