package podmove

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// addOn is a well-known program, and those of its emptyDir volumes that it fills anew at each start.
// A pod must match each of namespace, apps and containers that is set. Cached pods have no images to match.
type addOn struct {
	namespace string
	// apps are its names. One of the pod's appLabels must hold one.
	apps []string
	// containers are the names of its containers. The pod must have one.
	containers []string
	volumes    []string
}

var appLabels = []string{"app.kubernetes.io/name", "k8s-app", "app"}

type names = []string

// addOns leaves out what only sometimes is scratch, so that the node is asked: Traefik's "data", for one, may hold
// ACME accounts and certificates.
var addOns = []addOn{
	// metrics-server keeps a self-signed certificate. k0s, k3s, RKE2, kOps, Kubespray and MicroK8s ship it.
	{apps: names{"metrics-server", "rke2-metrics-server"}, containers: names{"metrics-server"}, volumes: names{"tmp", "tmp-dir"}},

	// The controller of any CSI driver shares a socket with Kubernetes' sidecars.
	{containers: names{"csi-provisioner", "csi-attacher"}, volumes: names{"socket-dir"}},
	{apps: names{"ebs-csi-node"}, containers: names{"ebs-plugin"}, volumes: names{"probe-dir", "tmp"}},

	// Ingress controllers keep buffers, plugins and generated configuration.
	{apps: names{"traefik", "rke2-traefik"}, volumes: names{"tmp", "plugins"}},
	{apps: names{"ingress-nginx", "rke2-ingress-nginx"}, volumes: names{"modules"}},
	{apps: names{"envoy", "contour"}, containers: names{"shutdown-manager"}, volumes: names{"envoy-admin", "envoy-config"}},

	// The Dashboard, which Kubespray and MicroK8s offer, keeps the last minutes of metrics.
	{apps: names{"kubernetes-dashboard", "dashboard-metrics-scraper", "kubernetes-metrics-scraper"}, volumes: names{"tmp-volume"}},

	// Argo CD and Flux keep copies of what they fetch from Git and registries.
	{apps: names{"argocd-application-controller"}, volumes: names{"argocd-home", "argocd-application-controller-tmp"}},
	{apps: names{"argocd-applicationset-controller"}, volumes: names{"gpg-keyring", "tmp"}},
	{apps: names{"argocd-dex-server"}, volumes: names{"static-files", "dexconfig"}},
	{apps: names{"argocd-repo-server"}, volumes: names{"gpg-keyring", "helm-working-dir", "plugins", "tmp", "var-files"}},
	{apps: names{"argocd-server"}, volumes: names{"plugins-home", "tmp"}},
	{namespace: "flux-system", apps: names{"source-controller"}, volumes: names{"data", "tmp"}},
	{namespace: "flux-system", apps: names{"kustomize-controller", "helm-controller", "notification-controller", "image-automation-controller"},
		volumes: names{"temp"}},
	{namespace: "flux-system", apps: names{"image-reflector-controller"}, volumes: names{"data", "temp"}},
}

// runsIn reports whether the pod is one of the add-on's.
func (a addOn) runsIn(pod *corev1.Pod) bool {
	namesApp := func(label string) bool { return slices.Contains(a.apps, pod.Labels[label]) }
	isOwn := func(container corev1.Container) bool { return slices.Contains(a.containers, container.Name) }
	return (a.namespace == "" || a.namespace == pod.Namespace) &&
		(a.apps == nil || slices.ContainsFunc(appLabels, namesApp)) &&
		(a.containers == nil || slices.ContainsFunc(pod.Spec.Containers, isOwn))
}
