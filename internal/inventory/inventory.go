// Package inventory is a cluster as plain data, for checks to read.
package inventory

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/host"
)

// Inventory is what was found at one moment.
type Inventory struct {
	// ServerVersion is the API server's. Saved files do not have it.
	ServerVersion string

	Nodes           []*corev1.Node
	Namespaces      []*corev1.Namespace
	Pods            []*corev1.Pod
	Services        []*corev1.Service
	ServiceAccounts []*corev1.ServiceAccount
	ConfigMaps      []*corev1.ConfigMap
	Volumes         []*corev1.PersistentVolume
	DaemonSets      []*appsv1.DaemonSet
	Deployments     []*appsv1.Deployment
	StatefulSets    []*appsv1.StatefulSet
	Jobs            []*batchv1.Job
	CronJobs        []*batchv1.CronJob
	Budgets         []*policyv1.PodDisruptionBudget
	NetworkPolicies []*networkingv1.NetworkPolicy
	ServiceCIDRs    []*networkingv1.ServiceCIDR
	RuntimeClasses  []*nodev1.RuntimeClass
	EndpointSlices  []*discoveryv1.EndpointSlice
	Validating      []*admissionv1.ValidatingWebhookConfiguration
	Mutating        []*admissionv1.MutatingWebhookConfiguration
	ClusterCIDRs    []ClusterCIDR
	// CRDs are all custom resources that the cluster knows; Custom holds the objects of those asked for.
	CRDs   []schema.GroupResource
	Custom map[schema.GroupResource][]*unstructured.Unstructured
	// Mentions is what the objects name in their settings, gathered before those are trimmed.
	Mentions Mentions
	// Hosts is what was read on each node. It is empty until the nodes are inspected.
	Hosts map[string]host.Facts
	// EmptyDirs is what the nodes found in emptyDir volumes. It is nil until they are inspected.
	EmptyDirs host.EmptyDirs
	// Files is nil for a live cluster.
	Files *Files
}

// ConfigMap returns a ConfigMap, or nil.
func (inv *Inventory) ConfigMap(namespace, name string) *corev1.ConfigMap {
	return Find(inv.ConfigMaps, namespace, name)
}

// Find returns the object of that name, or nil.
func Find[T metav1.Object](objects []T, namespace, name string) (found T) {
	for _, object := range objects {
		if object.GetNamespace() == namespace && object.GetName() == name {
			return object
		}
	}
	return found
}

// PodsByNode returns the pods of each node.
func (inv *Inventory) PodsByNode() map[string][]*corev1.Pod {
	residents := map[string][]*corev1.Pod{}
	for _, pod := range inv.Pods {
		residents[pod.Spec.NodeName] = append(residents[pod.Spec.NodeName], pod)
	}
	return residents
}

// MaxPods returns the most pods that any node admits.
func (inv *Inventory) MaxPods() int {
	most := 0
	for _, node := range inv.Nodes {
		most = max(most, int(node.Status.Allocatable.Pods().Value()))
	}
	return most
}
