// Package canal is Canal as the plugin that a cluster leaves. It has no workings of its own: one DaemonSet runs Calico for
// policy and Flannel for routing, and this package joins those two parts.
package canal

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers"
	calico "example.com/cni-migrate/providers/calico/source"
	"example.com/cni-migrate/providers/flannel"
)

// Canal is the source. What it does not say otherwise, its Calico does.
type Canal struct {
	calico.PolicyOnly
	Flannel flannel.Routing
	env     *providers.Env
}

var _ providers.Source = Canal{}

// New returns Canal as the source of a run.
func New(env *providers.Env) Canal {
	return Canal{calico.NewPolicyOnly(env), flannel.NewRouting(env), env}
}

// Setups returns the ways of installing Canal that the runbook has a section for.
func Setups() []providers.Setup {
	return []providers.Setup{{Installer: plan.Manifests}, {Installer: plan.RKE2}}
}

// Runs reports whether Canal is the cluster's network.
func Runs(inv *inventory.Inventory) bool { return calico.RunsPolicyOnly(inv) }

// Detect fills in the plan's old network: the pods' links as Calico makes them, and all between nodes as Flannel does.
func (c Canal) Detect(in check.Input) error {
	networkName, err := c.PolicyOnly.Detect(in)
	if err != nil {
		return err
	}
	routing, err := c.Flannel.Detect(in, networkName)
	if err != nil {
		return err
	}
	from := &in.Plan.From
	from.Plugin, from.Description = "canal", "Canal: "+from.Description+" over "+routing.Description
	from.CIDRs, from.Overlay, from.TunnelPort = routing.CIDRs, routing.Overlay, routing.TunnelPort
	from.Router, from.HostLink, from.NATChain = "flannel", routing.HostLink, routing.NATChain
	if routing.Details == nil {
		return nil
	}
	// Each part reads its own keys. Those that they share name the one DaemonSet.
	var both map[string]json.RawMessage
	err = errors.Join(json.Unmarshal(from.Details, &both), json.Unmarshal(routing.Details, &both))
	from.Details = kube.MustJSON(both)
	return err
}

// Checks returns the hazards of both parts.
func (c Canal) Checks() []check.Check {
	return slices.Concat(c.PolicyOnly.Checks(), c.Flannel.Checks())
}

// PreMigrate readies both parts to run beside the new plugin.
func (c Canal) PreMigrate() workflow.Steps {
	return workflow.List(c.PolicyOnly.PreMigrate(), c.Flannel.KeepSources())
}

// Cleanup removes both parts. Stopping calico-node stops flanneld too.
func (c Canal) Cleanup() workflow.Steps {
	return workflow.List(c.PolicyOnly.Cleanup(), c.Flannel.Cleanup(), c.deleteAccount())
}

func (c Canal) deleteAccount() workflow.Step {
	objects := func() []kube.Query {
		return append(kube.Named(kube.ClusterRoleBindings, "", "canal-calico", "canal-flannel"),
			kube.Named(kube.ServiceAccounts, c.Agents().Namespace, "canal")...)
	}
	return workflow.NewStep("delete-canal-account", "Delete Canal's ServiceAccount and its bindings",
		func(ctx context.Context) error { return c.env.Cluster.Remove(ctx, objects()...) },
	).Deleting(func(context.Context) ([]kube.Query, error) { return objects(), nil })
}
