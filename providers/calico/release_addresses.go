package calico

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/providers"
)

//go:embed release_addresses.sh
var releaseAddressesScript string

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
		pod.Annotations[sandboxAnnotation] != a.sandbox()
}

// releaseAddresses mends what the switch does to Calico's pool: the new plugin tears old pods down, so
// Calico never hears of it, and a rollback could find the pool empty.
func (s source) releaseAddresses(name string) providers.Step {
	return providers.Step{
		Name: name, Stage: providers.Release,
		Summary: "Release the Calico addresses of pods that are gone",
		Do: func(ctx context.Context) error {
			leaks, err := s.leaks(ctx)
			if err != nil {
				return err
			}
			return kube.Each(ctx, slices.Sorted(maps.Keys(leaks)), func(ctx context.Context, node string) error {
				_, err := s.Run(ctx, node, host.Task{Name: "release-addresses", Script: releaseAddressesScript,
					Args: append([]string{s.Plan.ConfDir, s.Plan.From.ConfigFile, s.Plan.BinDir}, leaks[node]...)})
				return host.IgnoreNodeGone(err)
			})
		},
	}
}

// leaks returns the script's arguments for each node. The cache may lag behind the blocks, so each leak
// is confirmed against the live pod.
func (s source) leaks(ctx context.Context) (map[string][]string, error) {
	found, err := s.Cluster.List(ctx, kube.Query{Resource: s.stored("ipamblocks")})
	if err != nil {
		return nil, err
	}
	blocks, err := kube.Decode[block](found)
	if err != nil {
		return nil, err
	}
	leaks := map[string][]string{}
	for _, b := range blocks {
		for _, a := range b.Spec.Attributes {
			if a.Owner.Pod == "" || s.Cluster.Node(a.Owner.Node) == nil || !a.leaked(s.Cluster.Pod(a.Owner.Namespace, a.Owner.Pod)) {
				continue
			}
			live, err := s.Cluster.Typed.CoreV1().Pods(a.Owner.Namespace).Get(ctx, a.Owner.Pod, metav1.GetOptions{})
			if kube.IgnoreNotFound(err) != nil {
				return nil, err
			}
			if err != nil || a.leaked(live) {
				leaks[a.Owner.Node] = append(leaks[a.Owner.Node], a.sandbox(), a.Owner.Namespace, a.Owner.Pod)
			}
		}
	}
	return leaks, nil
}
