// Package stored holds what the plan records about Cilium, in either role.
package stored

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/shadow"
)

// DefaultRunPath is the agent's state directory on each node, unless the chart sets another.
const DefaultRunPath = "/var/run/cilium"

// Details is Cilium's part of the stored plan.
type Details struct {
	Version  string          `json:"version"`
	Identity shadow.Settings `json:"identity"`
	// Chain is the old CNI config, without its first plugin.
	Chain host.Chain `json:"chain"`
	// RunPath is the agent's directory on each node.
	RunPath string `json:"runPath"`
	// Namespaces are those that the chart creates.
	Namespaces []string `json:"namespaces,omitempty"`
	// Privileged is true if the agent can write to directories that root does not own.
	Privileged bool `json:"privileged,omitempty"`
	// ForeignDirs is true if root does not own the CNI directories of some node.
	ForeignDirs bool `json:"foreignDirs,omitempty"`
	// Talos is true if some node runs it.
	Talos bool `json:"talos,omitempty"`
	SCTP  bool `json:"sctp,omitempty"`
	// FixesSysctls is true if the chart runs cilium-sysctlfix.
	FixesSysctls bool `json:"fixesSysctls,omitempty"`
	// CPU is the agents' request, if we give them one.
	CPU string `json:"cpu,omitempty"`
	// Conflicts are the user's values that conflict with ours. A plan that has any is never stored.
	Conflicts []string `json:"conflicts,omitempty"`
	// Release is the name of the Helm release, where Cilium is the source.
	Release string `json:"release,omitempty"`
}

// Read decodes the details of a network.
func Read(own *plan.Network) (Details, error) {
	var d Details
	if err := json.Unmarshal(own.Details, &d); err != nil {
		return d, fmt.Errorf("read Cilium's part of the run's record: %w", err)
	}
	return d, nil
}

// ReadAgent takes details from the agents' pod template, and makes their image the plan's tools image.
func (d *Details) ReadAgent(p *plan.Plan, spec corev1.PodSpec) {
	agent := spec.Containers[0]
	p.Tools = plan.Image{Name: agent.Image, PullPolicy: agent.ImagePullPolicy}
	for _, secret := range spec.ImagePullSecrets {
		p.Tools.PullSecrets = append(p.Tools.PullSecrets, secret.Name)
	}
	d.Privileged = agent.SecurityContext != nil && agent.SecurityContext.Privileged != nil && *agent.SecurityContext.Privileged
	d.FixesSysctls = slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == "apply-sysctl-overwrites"
	})
	d.RunPath = pods.HostPath(&spec, "cilium-run", DefaultRunPath)
}

// Deriver returns what computes identities with the settings that are stored for a network.
func Deriver(network *plan.Network) (shadow.Deriver, error) {
	d, err := Read(network)
	if err != nil {
		return shadow.Deriver{}, err
	}
	return shadow.NewDeriver(d.Identity)
}
