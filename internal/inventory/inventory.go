// Package inventory is a cluster as plain data, for checks to judge.
package inventory

import (
	"fmt"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/pods"
)

// Inventory is what was found at one moment.
type Inventory struct {
	Nodes           []*corev1.Node
	Namespaces      []*corev1.Namespace
	Pods            []*corev1.Pod
	Services        []*corev1.Service
	DaemonSets      []*appsv1.DaemonSet
	Deployments     []*appsv1.Deployment
	StatefulSets    []*appsv1.StatefulSet
	CronJobs        []*batchv1.CronJob
	Budgets         []*policyv1.PodDisruptionBudget
	NetworkPolicies []*networkingv1.NetworkPolicy
	ServiceCIDRs    []*networkingv1.ServiceCIDR
	// ConfigMaps are those of kube-system.
	ConfigMaps []*corev1.ConfigMap
	// CRDs are all custom resources that the cluster knows; Custom holds the objects of those asked for.
	CRDs   []schema.GroupResource
	Custom map[schema.GroupResource][]*unstructured.Unstructured
	// Hosts is what each node said of itself. It is empty until the nodes are inspected.
	Hosts map[string]host.Facts
}

// ConfigMap returns a ConfigMap of kube-system, or nil.
func (inv *Inventory) ConfigMap(name string) *corev1.ConfigMap {
	if i := slices.IndexFunc(inv.ConfigMaps, func(c *corev1.ConfigMap) bool { return c.Name == name }); i >= 0 {
		return inv.ConfigMaps[i]
	}
	return nil
}

// Objects returns the objects of a custom resource as T.
func Objects[T any](inv *Inventory, resource schema.GroupResource) ([]T, error) {
	return kube.Decode[T](inv.Custom[resource])
}

// Template is a pod, or the pattern for pods that may not exist now.
type Template struct {
	Workload string
	Meta     *metav1.ObjectMeta
	Spec     *corev1.PodSpec
}

// Templates returns all that runs or may come to run on the pod network.
func (inv *Inventory) Templates() []Template {
	var all []Template
	add := func(workload string, meta *metav1.ObjectMeta, spec *corev1.PodSpec) {
		if !spec.HostNetwork {
			all = append(all, Template{workload, meta, spec})
		}
	}
	for _, pod := range inv.Pods {
		if !pods.Finished(pod) && !pods.Ours(pod) {
			add(pods.Workload(pod), &pod.ObjectMeta, &pod.Spec)
		}
	}
	for _, o := range inv.DaemonSets {
		add(pods.Name(o), &o.Spec.Template.ObjectMeta, &o.Spec.Template.Spec)
	}
	for _, o := range inv.Deployments {
		add(pods.Name(o), &o.Spec.Template.ObjectMeta, &o.Spec.Template.Spec)
	}
	for _, o := range inv.StatefulSets {
		add(pods.Name(o), &o.Spec.Template.ObjectMeta, &o.Spec.Template.Spec)
	}
	for _, o := range inv.CronJobs {
		add(pods.Name(o), &o.Spec.JobTemplate.Spec.Template.ObjectMeta, &o.Spec.JobTemplate.Spec.Template.Spec)
	}
	return all
}

// Claim is a range that is in use, and by what.
type Claim struct {
	Range netip.Prefix
	By    string
}

// Claims returns every range that a new pod range must avoid, other than a plugin's own pools.
func (inv *Inventory) Claims() []Claim {
	var claims []Claim
	add := func(text, by string) {
		if cidr, err := netip.ParsePrefix(text); err == nil {
			claims = append(claims, Claim{cidr.Masked(), by})
		} else if address, err := netip.ParseAddr(text); err == nil {
			claims = append(claims, Claim{netip.PrefixFrom(address, address.BitLen()), by})
		}
	}
	for _, node := range inv.Nodes {
		for _, address := range node.Status.Addresses {
			add(address.Address, "the address of node "+node.Name)
		}
		for _, cidr := range node.Spec.PodCIDRs {
			add(cidr, "the podCIDR of node "+node.Name)
		}
		for _, route := range inv.Hosts[node.Name].Routes {
			add(route, "a route on node "+node.Name)
		}
	}
	for _, ranges := range inv.ServiceCIDRs {
		for _, cidr := range ranges.Spec.CIDRs {
			add(cidr, "ServiceCIDR "+ranges.Name)
		}
	}
	for _, service := range inv.Services {
		by := fmt.Sprintf("Service %s", pods.Name(service))
		for _, address := range slices.Concat(service.Spec.ClusterIPs, service.Spec.ExternalIPs) {
			add(address, by)
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			add(ingress.IP, by)
		}
	}
	// Before Kubernetes 1.33 the API does not tell the Service range. The first Service holds its
	// first address, and kubeadm's range, the widest in common use, is a /12.
	if len(inv.ServiceCIDRs) == 0 {
		for _, service := range inv.Services {
			if pods.Name(service) == "default/kubernetes" {
				add(service.Spec.ClusterIP+"/12", "the likely Service range")
			}
		}
	}
	// A default route, or half of one, says nothing about which addresses are in use.
	return slices.DeleteFunc(claims, func(c Claim) bool { return c.Range.Bits() < 8 })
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
