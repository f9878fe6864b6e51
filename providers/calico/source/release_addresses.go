package source

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/migrate/workflow"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/internal/side"
)

//go:embed release_addresses.sh
var releaseAddressesScript string

// ReleaseAddresses returns the step that gives leaked addresses back to Calico's pool once all pods have moved.
// The new plugin tears old pods down, so Calico never hears of it, and a rollback could find the pool empty.
func (c Calico) ReleaseAddresses() workflow.Step {
	step := releaseLeaks("release-addresses", c.side)
	return step.WithHeadStart(step.Do)
}

// FreeAddresses returns the same step for a rollback, which runs it before any pod moves back.
func (c Calico) FreeAddresses() workflow.Step { return releaseLeaks("free-addresses", c.side) }

func releaseLeaks(name string, s side.Calico) workflow.Step {
	return workflow.NewStep(name, "Release the Calico addresses of pods that are gone", func(ctx context.Context) error {
		suspects, err := findSuspects(ctx, s)
		if err != nil {
			return err
		}
		return kube.Each(ctx, slices.Sorted(maps.Keys(suspects)), func(ctx context.Context, node string) error {
			return host.IgnoreNodeGone(release(ctx, s, node, suspects[node]))
		})
	})
}

// block is an IPAMBlock, which Calico's API module does not export.
type block struct {
	Spec struct {
		Attributes []allocation `json:"attributes"`
	} `json:"spec"`
}

type allocation struct {
	// Handle is the network's name, a dot, and the sandbox's id.
	Handle string `json:"handle_id"`
	Owner  struct {
		Namespace string `json:"namespace"`
		Pod       string `json:"pod"`
		Node      string `json:"node"`
		Timestamp string `json:"timestamp"`
	} `json:"secondary"`
}

func (a allocation) sandbox() string { return a.Handle[strings.LastIndex(a.Handle, ".")+1:] }

// leaked reports whether the allocation provably serves no pod. pod is the one of that name now, or nil.
func (a allocation) leaked(pod *corev1.Pod) bool {
	if pod == nil {
		return true
	}
	// A StatefulSet's pod has its predecessor's name. One that has an address already cannot be
	// waiting for an allocation that is older than itself.
	allocated, err := time.Parse("2006-01-02 15:04:05.999999999 -0700 MST", a.Owner.Timestamp)
	return err == nil && allocated.Before(pod.CreationTimestamp.Time) && pod.Status.PodIP != "" &&
		pod.Annotations[calico.SandboxAnnotation] != a.sandbox()
}

// findSuspects returns the allocations of each node that have leaked, going by the cache.
func findSuspects(ctx context.Context, s side.Calico) (map[string][]allocation, error) {
	found, err := s.Cluster.List(ctx, kube.Query{Resource: s.Stored("ipamblocks")})
	if err != nil {
		return nil, err
	}
	blocks, err := kube.Decode[block](found)
	if err != nil {
		return nil, err
	}
	suspects := map[string][]allocation{}
	for _, b := range blocks {
		for _, a := range b.Spec.Attributes {
			if a.Owner.Pod != "" && s.Cluster.Cache.Node(a.Owner.Node) != nil &&
				a.leaked(s.Cluster.Cache.Pod(a.Owner.Namespace, a.Owner.Pod)) {
				suspects[a.Owner.Node] = append(suspects[a.Owner.Node], a)
			}
		}
	}
	return suspects, nil
}

// release confirms each leak against the node's live pods, since the cache may lag behind the blocks.
func release(ctx context.Context, s side.Calico, node string, suspects []allocation) error {
	residents, err := s.Cluster.Typed.CoreV1().Pods("").List(ctx,
		metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return err
	}
	live := map[string]*corev1.Pod{}
	for i := range residents.Items {
		live[pods.Name(&residents.Items[i])] = &residents.Items[i]
	}
	var leaks []string
	for _, a := range suspects {
		if a.leaked(live[a.Owner.Namespace+"/"+a.Owner.Pod]) {
			leaks = append(leaks, a.sandbox(), a.Owner.Namespace, a.Owner.Pod)
		}
	}
	if len(leaks) > 0 {
		_, err = s.Run(ctx, node, host.Task{Name: "release-addresses", Script: releaseAddressesScript,
			Args: append([]string{s.Plan.ConfDir, s.Plan.From.ConfigFile, s.Plan.BinDir}, leaks...)})
	}
	return err
}
