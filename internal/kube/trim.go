package kube

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Trim drops the bulky parts of an object that nothing here reads, so that a large cluster fits in
// memory. A trimmed object must never be written back.
func Trim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
		delete(meta.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	switch object := object.(type) {
	case *corev1.Node:
		object.Status.Images = nil
	case *corev1.Pod:
		for i, container := range object.Spec.Containers {
			object.Spec.Containers[i] = trimmed(container)
			// Only their flags tell how the cluster's own components are set up.
			if object.Namespace == System && object.Spec.HostNetwork {
				object.Spec.Containers[i].Command, object.Spec.Containers[i].Args = container.Command, container.Args
			}
		}
		for i, container := range object.Spec.InitContainers {
			object.Spec.InitContainers[i] = trimmed(container)
		}
		object.Spec.Volumes = slices.Clone(slices.DeleteFunc(object.Spec.Volumes, func(v corev1.Volume) bool {
			return v.EmptyDir == nil && v.PersistentVolumeClaim == nil && v.Ephemeral == nil
		}))
		object.Status.Conditions = slices.Clone(slices.DeleteFunc(object.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type != corev1.PodReady && (c.Type != corev1.PodScheduled || c.Status == corev1.ConditionTrue)
		}))
		for i, status := range object.Status.ContainerStatuses {
			object.Status.ContainerStatuses[i] = corev1.ContainerStatus{Name: status.Name, State: status.State}
		}
	}
	return object, nil
}

func trimmed(c corev1.Container) corev1.Container {
	return corev1.Container{Name: c.Name, Ports: c.Ports, RestartPolicy: c.RestartPolicy, Resources: corev1.ResourceRequirements{Requests: shared(c.Resources.Requests)}}
}

// requests holds one copy of each list, since replicas all have the same, and each takes as much as half a trimmed pod.
var requests sync.Map

func shared(list corev1.ResourceList) corev1.ResourceList {
	key := [2]int64{list.Cpu().MilliValue(), list.Memory().Value()}
	known, found := requests.Load(key)
	if !found {
		known, _ = requests.LoadOrStore(key, corev1.ResourceList{corev1.ResourceCPU: *list.Cpu(), corev1.ResourceMemory: *list.Memory()})
	}
	return known.(corev1.ResourceList)
}

// dropFieldSets keeps who wrote an object and when, but not which fields.
func dropFieldSets(object *unstructured.Unstructured) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	writers, _ := field.([]any)
	for _, writer := range writers {
		entry, _ := writer.(map[string]any)
		delete(entry, "fieldsV1")
	}
}
