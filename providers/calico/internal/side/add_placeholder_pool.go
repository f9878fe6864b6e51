package side

import (
	"context"
	"fmt"

	calicov3 "github.com/projectcalico/api/pkg/apis/projectcalico/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
)

// AddPlaceholderPool returns the step that has Calico count the other plugin's pod CIDR as pods. Calico then stops
// masquerading toward them, and masquerades their traffic to the outside, which that plugin must not do meanwhile.
// Routed pods are masqueraded by neither. In Canal, where no pool need hold the pods, the node helpers masquerade instead.
func (s Calico) AddPlaceholderPool() workflow.Step {
	const summary = "Add a disabled Calico pool for the other plugin's pod CIDR, so that source addresses survive"
	return workflow.NewStep("add-placeholder-pool", summary, s.applyPlaceholders).
		UndoneBy("Delete the placeholder pool", s.DeletePlaceholders).
		CheckedBy(s.hasPlaceholders)
}

func (s Calico) placeholders() kube.Query {
	return kube.Query{Resource: s.Stored("ippools"), Labels: mark.Labels("placeholder")}
}

func (s Calico) applyPlaceholders(ctx context.Context) error {
	for i, cidr := range s.Peer.CIDRs {
		var pool unstructured.Unstructured
		if err := pool.UnmarshalJSON(kube.MustJSON(calicov3.IPPool{
			TypeMeta:   metav1.TypeMeta{APIVersion: s.Stored("ippools").GroupVersion().String(), Kind: calicov3.KindIPPool},
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", mark.Name, i), Labels: s.placeholders().Labels},
			Spec: calicov3.IPPoolSpec{
				CIDR: cidr.String(), BlockSize: max(cidr.Addr().BitLen()-6, cidr.Bits()),
				NATOutgoing: s.Peer.Masquerades(plan.FamilyOf(cidr.Addr())) && s.Own.NATChain == "",
				Disabled:    true, DisableBGPExport: true, NodeSelector: "!all()",
				IPIPMode: calicov3.IPIPModeNever, VXLANMode: calicov3.VXLANModeNever,
			},
		})); err != nil {
			return err
		}
		if err := s.Cluster.Apply(ctx, s.placeholders().Resource, &pool); err != nil {
			return err
		}
	}
	return nil
}

func (s Calico) hasPlaceholders(ctx context.Context) (bool, error) {
	pools, err := s.Cluster.List(ctx, s.placeholders())
	return len(pools) == len(s.Peer.CIDRs), err
}

// DeletePlaceholders deletes the placeholder pools.
func (s Calico) DeletePlaceholders(ctx context.Context) error {
	return s.Cluster.Remove(ctx, s.placeholders())
}
