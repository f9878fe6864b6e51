package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"example.com/cni-migrate/e2e/internal/proxy"
)

// Withdrawn is the annotation that a test puts on a node that it cordons itself.
const Withdrawn = "sim.test/withdrawn"

// webFloor is the fewest Ready pods that the budget of "web" allows.
const webFloor = 2

// AllowCordoned sets how many nodes migrate may have cordoned at once.
func (c *Cluster) AllowCordoned(nodes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window = nodes
}

// Violations returns each moment at which a promise was broken.
func (c *Cluster) Violations() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.violations)
}

func (c *Cluster) violate(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.violations = append(c.violations, fmt.Sprintf(format, args...))
}

// Observe holds the product's requests to its rules: it replaces no object that others write, and it
// evicts a workload's pod and never deletes it.
func (c *Cluster) Observe(request proxy.Request) {
	if request.Method == http.MethodPut && !slices.Contains([]string{"leases", "secrets", "ciliumendpoints"}, request.Resource) {
		c.violate("replaced %s %s", request.Resource, request.Name)
	}
	if request.Method == http.MethodDelete && request.Resource == "pods" && request.Namespace == metav1.NamespaceDefault {
		c.violate("deleted pod %s without asking its budget", request.Name)
	}
}

// watchInvariants judges every state that the nodes and pods pass through. Each handler keeps its own
// picture, since the informer's store runs ahead of the events.
func (c *Cluster) watchInvariants(ctx context.Context) error {
	nodes := coreinformers.NewNodeInformer(c.Client, 0, nil)
	cordoned := map[string]bool{}
	_, nodeErr := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) { c.judgeNode(ctx, before.(*corev1.Node), after.(*corev1.Node), cordoned) },
		DeleteFunc: func(node any) {
			name, _ := cache.DeletionHandlingObjectToName(node)
			delete(cordoned, name.Name)
		},
	})
	pods := coreinformers.NewFilteredPodInformer(c.Client, metav1.NamespaceDefault, 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = "app=web" })
	serving := map[types.UID]bool{}
	_, podErr := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { c.judgePod(pod.(*corev1.Pod), serving) },
		UpdateFunc: func(_, pod any) { c.judgePod(pod.(*corev1.Pod), serving) },
		DeleteFunc: func(object any) {
			if pod, known := object.(*corev1.Pod); known {
				delete(serving, pod.UID)
			}
		},
	})
	c.running.Go(func() { nodes.RunWithContext(ctx) })
	c.running.Go(func() { pods.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), nodes.HasSynced, pods.HasSynced) {
		return ctx.Err()
	}
	return errors.Join(nodeErr, podErr)
}

func (c *Cluster) judgeNode(ctx context.Context, before, node *corev1.Node, cordoned map[string]bool) {
	delete(cordoned, node.Name)
	switch withdrawn := node.Annotations[Withdrawn] != ""; {
	case withdrawn && !node.Spec.Unschedulable:
		c.violate("lifted someone else's cordon from %s", node.Name)
	case !withdrawn && node.Spec.Unschedulable:
		cordoned[node.Name] = true
	}
	c.mu.Lock()
	window := c.window
	c.mu.Unlock()
	if len(cordoned) > window {
		c.violate("cordoned %v at once", slices.Sorted(maps.Keys(cordoned)))
	}
	for _, marks := range [][2]map[string]string{{before.Labels, node.Labels}, {before.Annotations, node.Annotations}} {
		for key, value := range marks[0] {
			ours := strings.HasPrefix(key, "cni-migrate/") || before.Annotations["cni-migrate/scale-down-held"] != "" && strings.HasPrefix(key, "cluster-autoscaler")
			if marks[1][key] != value && !ours && (!strings.HasPrefix(key, "projectcalico.org/") || c.calicoRuns(ctx)) {
				c.violate("changed %s on %s, which is another writer's", key, node.Name)
			}
		}
	}
}

func (c *Cluster) calicoRuns(ctx context.Context) bool {
	sets, err := c.Client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=calico-node"})
	return err == nil && len(sets.Items) > 0
}

func (c *Cluster) judgePod(pod *corev1.Pod, serving map[types.UID]bool) {
	if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
		serving[pod.UID] = true
		return
	}
	// Pods that go down with their node are no one's doing.
	_, onNode := c.Hosts()[pod.Spec.NodeName]
	was := serving[pod.UID]
	if delete(serving, pod.UID); was && onNode && len(serving) < webFloor {
		c.violate("broke the budget of web: %d pods serve after %s left", len(serving), pod.Name)
	}
}
