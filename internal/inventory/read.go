package inventory

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"example.com/cni-migrate/internal/kube"
)

// Read takes the inventory of a live cluster, with the objects of the custom resources that are wanted.
// It makes no write.
func Read(ctx context.Context, c *kube.Cluster, wanted func(schema.GroupResource) bool) (*Inventory, error) {
	inv := &Inventory{Custom: map[schema.GroupResource][]*unstructured.Unstructured{}}
	var err error
	if inv.CRDs, err = c.CRDNames(ctx); err != nil {
		return nil, err
	}
	core, apps, networking := c.Typed.CoreV1(), c.Typed.AppsV1(), c.Typed.NetworkingV1()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(6)
	group.Go(list(ctx, &inv.Nodes, core.Nodes().List))
	group.Go(list(ctx, &inv.Namespaces, core.Namespaces().List))
	group.Go(list(ctx, &inv.Pods, core.Pods("").List))
	group.Go(list(ctx, &inv.Services, core.Services("").List))
	group.Go(list(ctx, &inv.ConfigMaps, core.ConfigMaps(kube.System).List))
	group.Go(list(ctx, &inv.DaemonSets, apps.DaemonSets("").List))
	group.Go(list(ctx, &inv.Deployments, apps.Deployments("").List))
	group.Go(list(ctx, &inv.StatefulSets, apps.StatefulSets("").List))
	group.Go(list(ctx, &inv.CronJobs, c.Typed.BatchV1().CronJobs("").List))
	group.Go(list(ctx, &inv.Budgets, c.Typed.PolicyV1().PodDisruptionBudgets("").List))
	group.Go(list(ctx, &inv.NetworkPolicies, networking.NetworkPolicies("").List))
	group.Go(list(ctx, &inv.ServiceCIDRs, networking.ServiceCIDRs().List))
	var mu sync.Mutex
	for _, resource := range inv.CRDs {
		if !wanted(resource) {
			continue
		}
		group.Go(func() error {
			objects, err := c.CustomObjects(ctx, resource)
			mu.Lock()
			defer mu.Unlock()
			inv.Custom[resource] = objects
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the cluster: %w", err)
	}
	return inv, nil
}

// ReadNodes reads the nodes alone.
func ReadNodes(ctx context.Context, c *kube.Cluster) (nodes []*corev1.Node, err error) {
	if err := list(ctx, &nodes, c.Typed.CoreV1().Nodes().List)(); err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	return nodes, nil
}

func list[T any, L runtime.Object](ctx context.Context, into *[]T, page func(context.Context, metav1.ListOptions) (L, error)) func() error {
	return func() error {
		return kube.IgnoreNotFound(pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return page(ctx, options)
		}).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			trimmed, err := kube.Trim(object)
			*into = append(*into, trimmed.(T))
			return err
		}))
	}
}
