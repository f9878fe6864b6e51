package schedule

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/pods"
)

type resources struct{ milliCPU, memory, pods int64 }

func resourcesOf(list corev1.ResourceList) resources {
	return resources{list.Cpu().MilliValue(), list.Memory().Value(), list.Pods().Value()}
}

func (r resources) plus(o resources) resources {
	return resources{r.milliCPU + o.milliCPU, r.memory + o.memory, r.pods + o.pods}
}

func (r resources) minus(o resources) resources {
	return resources{r.milliCPU - o.milliCPU, r.memory - o.memory, r.pods - o.pods}
}

func (r resources) within(o resources) bool {
	return r.milliCPU <= o.milliCPU && r.memory <= o.memory && r.pods <= o.pods
}

// pool is the nodes that have the same taints, and so are taken to be able to run each other's pods.
type pool struct {
	// spare is what no pod has asked for, with all of them in service.
	spare resources
}

func poolOf(node *corev1.Node) string {
	var taints []string
	for _, taint := range node.Spec.Taints {
		passing := strings.HasPrefix(taint.Key, "node.kubernetes.io/") || strings.HasPrefix(taint.Key, mark.Prefix)
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			taints = append(taints, taint.ToString())
		}
	}
	slices.Sort(taints)
	return strings.Join(taints, ",")
}

// weigh adds the node's free room to its pool's. It returns the room for pods that could run elsewhere, be it free or not.
func (q *Queue) weigh(node *corev1.Node, residents []*corev1.Pod, open bool) (*pool, resources) {
	name := poolOf(node)
	if q.pools[name] == nil {
		q.pools[name] = &pool{}
	}
	room, load := resourcesOf(node.Status.Allocatable), resources{}
	for _, pod := range residents {
		if pods.Finished(pod) || pod.DeletionTimestamp != nil {
			continue
		}
		asked := resourcesOf(resource.PodRequests(pod, resource.PodResourcesOptions{}))
		if asked.pods = 1; pods.Static(pod) || pods.OwnedBy(pod, "DaemonSet") {
			room = room.minus(asked)
		} else {
			load = load.plus(asked)
		}
	}
	if open {
		q.pools[name].spare = q.pools[name].spare.plus(room).minus(load)
	}
	return q.pools[name], room
}
