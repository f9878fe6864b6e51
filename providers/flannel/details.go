package flannel

import (
	"context"
	"encoding/json"
	"fmt"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/migrate/workflow"
)

// details is Flannel's part of the stored plan.
type details struct {
	Namespace string `json:"namespace"`
	DaemonSet string `json:"daemonSet"`
	ConfigMap string `json:"configMap"`
	Account   string `json:"account"`
	// OwnsNamespace is true if nothing but Flannel runs in the namespace.
	OwnsNamespace bool `json:"ownsNamespace,omitempty"`
	// ListName is the network name in its CNI config, under which host-local stores pod IPs.
	ListName string `json:"listName"`
	// Tunnel is the name of its VXLAN link.
	Tunnel string `json:"tunnel"`
	// NFTables is set if flanneld writes its rules with nft. It is flanneld's image, since Cilium's lacks that program.
	NFTables *plan.Image `json:"nftables,omitempty"`
}

// details decodes what Detect has stored.
func (f Flannel) details() (details, error) {
	var d details
	err := json.Unmarshal(f.side.Own.Details, &d)
	if err != nil || d.DaemonSet == "" || d.ConfigMap == "" || d.ListName == "" {
		return d, fmt.Errorf("the run's record does not say where Flannel runs: %s", f.side.Own.Details)
	}
	return d, nil
}

// withDetails makes an action that reads the details when it runs.
func (f Flannel) withDetails(do func(context.Context, details) error) workflow.Action {
	return func(ctx context.Context) error {
		d, err := f.details()
		if err != nil {
			return err
		}
		return do(ctx, d)
	}
}

// selecting makes a selection that reads the details when it is asked.
func (f Flannel) selecting(objects func(details) []kube.Query) workflow.Selection {
	return func(context.Context) ([]kube.Query, error) {
		d, err := f.details()
		return objects(d), err
	}
}
