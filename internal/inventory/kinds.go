package inventory

import (
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	kjson "sigs.k8s.io/json"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/cache"
)

// Kind is the kind of an object, for a check to say what it cannot do without.
type Kind string

// The kinds that every inventory may hold. HostFacts stands for what is read on the nodes.
const (
	Nodes           Kind = "Node"
	Namespaces      Kind = "Namespace"
	Pods            Kind = "Pod"
	Services        Kind = "Service"
	ServiceAccounts Kind = "ServiceAccount"
	ConfigMaps      Kind = "ConfigMap"
	DaemonSets      Kind = "DaemonSet"
	Budgets         Kind = "PodDisruptionBudget"
	NetworkPolicies Kind = "NetworkPolicy"
	Webhooks        Kind = "ValidatingWebhookConfiguration"
	HostFacts       Kind = "host facts"
)

// builtin is one of Kubernetes' own resources, and where it goes in an inventory.
type builtin struct {
	kind       Kind
	group      string
	namespaced bool
	list       func(context.Context, kubernetes.Interface, *Mentions) error
	// put decodes an object into the place given, or a new one if that is -1, and returns the place.
	put func(data []byte, place int, mentions *Mentions) (metav1.Object, int, error)
}

type lister[L runtime.Object] = func(context.Context, metav1.ListOptions) (L, error)

func bind[T any, L runtime.Object](into *[]*T, kind Kind, group string, namespaced bool, page func(kubernetes.Interface) lister[L]) builtin {
	return builtin{kind, group, namespaced,
		func(ctx context.Context, client kubernetes.Interface, mentions *Mentions) error {
			return list(ctx, into, page(client), func(object metav1.Object) { mentions.Gather(kind, object) })
		},
		func(data []byte, place int, mentions *Mentions) (metav1.Object, int, error) {
			object := new(T)
			if err := kjson.UnmarshalCaseSensitivePreserveInts(data, object); err != nil {
				return nil, 0, err
			}
			mentions.Gather(kind, any(object).(metav1.Object))
			slim(object)
			if place < 0 {
				place, *into = len(*into), append(*into, nil)
			}
			(*into)[place] = object
			return any(object).(metav1.Object), place, nil
		}}
}

func (inv *Inventory) builtins() []builtin {
	type k = kubernetes.Interface
	const namespaced, global = true, false
	return []builtin{
		bind(&inv.Nodes, Nodes, "", global, func(c k) lister[*corev1.NodeList] { return c.CoreV1().Nodes().List }),
		bind(&inv.Namespaces, Namespaces, "", global, func(c k) lister[*corev1.NamespaceList] { return c.CoreV1().Namespaces().List }),
		bind(&inv.Pods, Pods, "", namespaced, func(c k) lister[*corev1.PodList] { return c.CoreV1().Pods("").List }),
		bind(&inv.Services, Services, "", namespaced, func(c k) lister[*corev1.ServiceList] { return c.CoreV1().Services("").List }),
		bind(&inv.ServiceAccounts, ServiceAccounts, "", namespaced, func(c k) lister[*corev1.ServiceAccountList] { return c.CoreV1().ServiceAccounts("").List }),
		bind(&inv.ConfigMaps, ConfigMaps, "", namespaced, func(c k) lister[*corev1.ConfigMapList] { return c.CoreV1().ConfigMaps("").List }),
		bind(&inv.Volumes, "PersistentVolume", "", global, func(c k) lister[*corev1.PersistentVolumeList] { return c.CoreV1().PersistentVolumes().List }),
		bind(&inv.DaemonSets, DaemonSets, "apps", namespaced, func(c k) lister[*appsv1.DaemonSetList] { return c.AppsV1().DaemonSets("").List }),
		bind(&inv.Deployments, "Deployment", "apps", namespaced, func(c k) lister[*appsv1.DeploymentList] { return c.AppsV1().Deployments("").List }),
		bind(&inv.StatefulSets, "StatefulSet", "apps", namespaced, func(c k) lister[*appsv1.StatefulSetList] { return c.AppsV1().StatefulSets("").List }),
		bind(&inv.Jobs, "Job", "batch", namespaced, func(c k) lister[*batchv1.JobList] { return c.BatchV1().Jobs("").List }),
		bind(&inv.CronJobs, "CronJob", "batch", namespaced, func(c k) lister[*batchv1.CronJobList] { return c.BatchV1().CronJobs("").List }),
		bind(&inv.Budgets, Budgets, "policy", namespaced, func(c k) lister[*policyv1.PodDisruptionBudgetList] { return c.PolicyV1().PodDisruptionBudgets("").List }),
		bind(&inv.NetworkPolicies, NetworkPolicies, networkingv1.GroupName, namespaced, func(c k) lister[*networkingv1.NetworkPolicyList] { return c.NetworkingV1().NetworkPolicies("").List }),
		bind(&inv.ServiceCIDRs, "ServiceCIDR", networkingv1.GroupName, global, func(c k) lister[*networkingv1.ServiceCIDRList] { return c.NetworkingV1().ServiceCIDRs().List }),
		bind(&inv.RuntimeClasses, "RuntimeClass", nodev1.GroupName, global, func(c k) lister[*nodev1.RuntimeClassList] { return c.NodeV1().RuntimeClasses().List }),
		bind(&inv.EndpointSlices, "EndpointSlice", discoveryv1.GroupName, namespaced, func(c k) lister[*discoveryv1.EndpointSliceList] {
			return func(ctx context.Context, options metav1.ListOptions) (*discoveryv1.EndpointSliceList, error) {
				// Those of Services with a selector only repeat the pods' addresses. The rest include the mirror of each Endpoints made by hand.
				options.LabelSelector = discoveryv1.LabelManagedBy + "!=endpointslice-controller.k8s.io"
				return c.DiscoveryV1().EndpointSlices("").List(ctx, options)
			}
		}),
		bind(&inv.Validating, Webhooks, admissionv1.GroupName, global, func(c k) lister[*admissionv1.ValidatingWebhookConfigurationList] {
			return c.AdmissionregistrationV1().ValidatingWebhookConfigurations().List
		}),
		bind(&inv.Mutating, "MutatingWebhookConfiguration", admissionv1.GroupName, global, func(c k) lister[*admissionv1.MutatingWebhookConfigurationList] {
			return c.AdmissionregistrationV1().MutatingWebhookConfigurations().List
		}),
	}
}

// slim drops what no check reads. Of a ConfigMap outside kube-system that is not named like a plugin's,
// only the CIDRs that it names count, and a kubeconfig, in which a chart may look up the API server.
func slim(object any) {
	_, _ = cache.Trim(object)
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		configMap.BinaryData = nil
		for key, text := range configMap.Data {
			if key != "kubeconfig" && configMap.Namespace != kube.System && !strings.Contains(configMap.Name, "-config") && !strings.HasSuffix(configMap.Name, "-cfg") {
				configMap.Data[key] = strings.Clone(fmt.Sprint(RangesIn(text)))
			}
		}
	}
}
