package traffic

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// A Move compares the pods that a workload has made with the number it runs. They are equal if each moved once.
type Move struct{ Created, Replicas int }

// Moves gives, by workload name, the pods created between the last Reset and now, or Stop.
// The DaemonSet's replicas are the lab's nodes.
func (w *Witness) Moves() map[string]Move {
	w.births.mu.Lock()
	defer w.births.mu.Unlock()
	moves := map[string]Move{}
	for _, wl := range workloads(w.lab) {
		if wl.Kind == "DaemonSet" {
			wl.Replicas = len(w.lab.Nodes())
		}
		moves[wl.Name] = Move{Created: w.births.byApp[wl.Name], Replicas: wl.Replicas}
	}
	return moves
}

// births counts pods from a watch, since a listing would miss those that came and went.
type births struct {
	mu    sync.Mutex
	byApp map[string]int
}

func (b *births) reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byApp = map[string]int{}
}

func (b *births) watch(ctx context.Context, client kubernetes.Interface) {
	b.reset()
	count := func(object any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.byApp[object.(*corev1.Pod).Labels["app"]]++
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", Namespace, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: count,
			UpdateFunc: func(old, current any) {
				// After a broken watch, a StatefulSet's new pod looks like a change to the old one.
				if old.(*corev1.Pod).UID != current.(*corev1.Pod).UID {
					count(current)
				}
			},
		},
	})
	informer.RunWithContext(ctx)
}
