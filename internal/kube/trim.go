package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Trim drops the bulky parts of an object that nothing here reads, so that a large cluster fits in
// memory. A trimmed object must never be written back.
func Trim(object any) (any, error) {
	if _, custom := object.(*unstructured.Unstructured); custom {
		return object, nil
	}
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
		delete(meta.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	switch object := object.(type) {
	case *corev1.Node:
		object.Status.Images = nil
	case *corev1.Pod:
		for i, container := range object.Spec.Containers {
			object.Spec.Containers[i] = corev1.Container{Name: container.Name, Ports: container.Ports}
			// Only their flags tell how the cluster's own components are set up.
			if object.Namespace == System && object.Spec.HostNetwork {
				object.Spec.Containers[i].Command, object.Spec.Containers[i].Args = container.Command, container.Args
			}
		}
		for i, container := range object.Spec.InitContainers {
			object.Spec.InitContainers[i] = corev1.Container{Name: container.Name, Ports: container.Ports}
		}
		object.Spec.Volumes = slices.Clone(slices.DeleteFunc(object.Spec.Volumes, func(v corev1.Volume) bool {
			return v.EmptyDir == nil && v.PersistentVolumeClaim == nil && v.Ephemeral == nil
		}))
		for i, status := range object.Status.ContainerStatuses {
			object.Status.ContainerStatuses[i] = corev1.ContainerStatus{Name: status.Name, State: status.State}
		}
	}
	return object, nil
}
