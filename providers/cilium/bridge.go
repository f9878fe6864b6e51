package cilium

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/internal/probe"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/internal/shadow"
)

func (t target) bridge() providers.Bridge {
	return providers.Bridge{
		Run: func(ctx context.Context, peer providers.Bridge) error {
			deriver, err := t.deriver()
			if err != nil {
				return err
			}
			return shadow.Run(ctx, t.Cluster, deriver, peer)
		},
		Await: func(ctx context.Context, peer providers.Bridge) error { return shadow.Await(ctx, t.Cluster, peer) },
		Clear: func(ctx context.Context) error { return shadow.Clear(ctx, t.Cluster) },
		Rules: shadow.Rules(),
	}
}

func (t target) deriver() (shadow.Deriver, error) {
	d, err := detailsOf(t.Plan)
	if err != nil {
		return shadow.Deriver{}, err
	}
	return shadow.NewDeriver(d.Identity)
}

// compareIdentities guards against an agent that labels pods otherwise than we do, which would make
// every policy judge old and new pods differently.
func (t target) compareIdentities() providers.Step {
	return providers.Step{
		Name: "compare-identities", Stage: providers.Prove,
		Summary: "Check that the bridge derives the same identity for a probe as Cilium does",
		Do: func(ctx context.Context) error {
			deriver, err := t.deriver()
			if err != nil {
				return err
			}
			namespace, err := t.Cluster.Typed.CoreV1().Namespaces().Get(ctx, probe.Namespace, metav1.GetOptions{})
			if err != nil {
				return err
			}
			anchors := probe.Prober{Hosts: t.Hosts}.Anchors(t.Plan.To)
			if len(anchors) == 0 {
				return errors.New("the trial's probes are gone; run \"migrate rollback\" and start again")
			}
			if err := shadow.Compare(ctx, t.Cluster, anchors[0], deriver.Identity(anchors[0], namespace.Labels)); err != nil {
				return fmt.Errorf("probe %s: %w", pods.Name(anchors[0]), err)
			}
			return nil
		},
	}
}
