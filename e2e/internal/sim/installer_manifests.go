package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	calicoV1 = "crd.projectcalico.org/v1"
	system   = metav1.NamespaceSystem
)

func (r rendering) install(ctx context.Context, c *Cluster) error {
	if err := c.defineCalico(ctx, calicoV1); err != nil {
		return err
	}
	return r.apply(ctx, c)
}

// unless returns work that is done only until the user has turned it off, and the change that does so.
func unless(work func(context.Context, *Cluster) error) (guarded, turnOff func(context.Context, *Cluster) error) {
	off := false
	return func(ctx context.Context, c *Cluster) error {
			if off {
				return nil
			}
			return work(ctx, c)
		}, func(context.Context, *Cluster) error {
			off = true
			return nil
		}
}

// Manifests is Calico applied once, by hand.
func Manifests() Installer { return Installer{install: rendering{}.install} }

// ManifestsWithV3CRDs has the webhook that fails closed, and the finalizer that only Calico's controllers clear.
func ManifestsWithV3CRDs() Installer {
	const v3 = "projectcalico.org/v3"
	return Installer{install: func(ctx context.Context, c *Cluster) error {
		if err := c.defineCalico(ctx, v3); err != nil {
			return err
		}
		return errors.Join(rendering{replace: []string{calicoV1, v3, "{name: pods}", "{name: pods, finalizers: [projectcalico.org/ippool-finalizer]}"}}.apply(ctx, c), c.Apply(ctx, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: calico-webhooks}
webhooks:
- {name: tiers.sim.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: kube-system, name: calico-webhooks}},
   rules: [{apiGroups: [projectcalico.org], apiVersions: [v3], operations: [DELETE], resources: [globalnetworkpolicies]}]}`))
	}}
}

// Kubespray applies Calico at each run of a playbook, until the inventory names another plugin.
func Kubespray() Installer {
	r := rendering{replace: []string{"{calico_backend: vxlan}", "{calico_backend: vxlan, cluster_type: kubespray}", "first-found", "can-reach=192.0.2.254"}}
	playbook, edit := unless(r.install)
	return Installer{install: r.install, reapply: playbook, obey: []func(context.Context, *Cluster) error{edit}}
}

// MicroK8s applies Calico at a snap refresh, if any node still has the file.
func MicroK8s() Installer {
	r := rendering{replace: []string{"      hostNetwork: true\n",
		"      hostNetwork: true\n      volumes: [{name: cni-net-dir, hostPath: {path: /var/snap/microk8s/current/args/cni-network}}]\n"}}
	setFiles := func(c *Cluster, present bool) {
		for node := range c.Hosts() {
			c.ChangeHost(node, func(host *Host) { host.Manifest = present })
		}
	}
	return Installer{
		install: func(ctx context.Context, c *Cluster) error {
			setFiles(c, true)
			return r.install(ctx, c)
		},
		reapply: func(ctx context.Context, c *Cluster) error {
			if c.Hosts()["n1"].Manifest {
				return r.install(ctx, c)
			}
			return nil
		},
		obey: []func(context.Context, *Cluster) error{func(_ context.Context, c *Cluster) error {
			setFiles(c, false)
			return nil
		}},
	}
}

// KOps applies Calico whenever its note on kube-system is missing, until the cluster spec names another plugin.
func KOps() Installer {
	const label, addon = "addon.kops.k8s.io/name", "networking.projectcalico.org"
	channels := func(ctx context.Context, c *Cluster) error {
		namespace, err := c.Client.CoreV1().Namespaces().Get(ctx, system, metav1.GetOptions{})
		if err != nil || namespace.Annotations["addons.k8s.io/"+addon] != "" {
			return err
		}
		return errors.Join(rendering{labels: map[string]string{label: addon}}.install(ctx, c), c.labelCRDs(ctx, label, addon),
			c.merge(ctx, "v1", "Namespace", "", system, `{"metadata": {"annotations": {"addons.k8s.io/`+addon+`": "{}"}}}`))
	}
	loop, edit := unless(channels)
	return Installer{install: channels, reconcile: loop, obey: []func(context.Context, *Cluster) error{edit}}
}

// K0s renders Calico from its ClusterConfig, and prunes a stack by its label once its files are gone.
func K0s() Installer {
	const label, api = "k0s.k0sproject.io/stack", "k0s.k0sproject.io/v1beta1"
	applied := "nothing yet"
	render := func(ctx context.Context, c *Cluster) error {
		config, err := c.get(ctx, api, "ClusterConfig", system, "k0s")
		if config == nil {
			return err
		}
		method, _, _ := unstructured.NestedString(config.Object, "spec", "network", "calico", "ipAutodetectionMethod")
		if method == applied {
			return nil
		}
		err = rendering{labels: map[string]string{label: "calico"}, replace: []string{"first-found", cmp.Or(method, "first-found")}}.apply(ctx, c)
		if err == nil {
			applied = method
		}
		return err
	}
	loop, edit := unless(render)
	return Installer{
		install: func(ctx context.Context, c *Cluster) error {
			return errors.Join(c.defineCalico(ctx, calicoV1), c.labelCRDs(ctx, label, "calico_init"), c.define(ctx, api, "ClusterConfig", apiextensionsv1.NamespaceScoped),
				c.Apply(ctx, "{apiVersion: "+api+", kind: ClusterConfig, metadata: {namespace: kube-system, name: k0s}, spec: {network: {provider: calico, calico: {mode: vxlan}}}}"),
				render(ctx, c))
		},
		reconcile: loop,
		reapply: func(ctx context.Context, c *Cluster) error {
			applied = "nothing since the restart"
			return loop(ctx, c)
		},
		obey: []func(context.Context, *Cluster) error{func(ctx context.Context, c *Cluster) error {
			return errors.Join(edit(ctx, c), c.merge(ctx, api, "ClusterConfig", system, "k0s", `{"spec": {"network": {"provider": "custom", "calico": null}}}`),
				c.remove(ctx, "apps/v1", "DaemonSet", system, "calico-node"), c.remove(ctx, "apps/v1", "Deployment", system, "calico-kube-controllers"))
		}, func(ctx context.Context, c *Cluster) error { return c.pruneCRDs(ctx, label+"=calico_init") }},
	}
}

// ArgoCD heals Calico within moments, while its Application is automated.
func ArgoCD() Installer {
	return gitOps(rendering{annotations: map[string]string{"argocd.argoproj.io/tracking-id": "network:apps/DaemonSet:kube-system/calico-node"}},
		"argoproj.io/v1alpha1", "Application", "{syncPolicy: {automated: {selfHeal: true}}}", func(owner *unstructured.Unstructured) bool {
			_, automated, _ := unstructured.NestedMap(owner.Object, "spec", "syncPolicy", "automated")
			return automated
		})
}

// Flux applies Calico at a short interval, while its Kustomization is not suspended.
func Flux() Installer {
	return gitOps(rendering{labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "network", "kustomize.toolkit.fluxcd.io/namespace": "default"}},
		"kustomize.toolkit.fluxcd.io/v1", "Kustomization", "{interval: 1s}", func(owner *unstructured.Unstructured) bool {
			suspended, _, _ := unstructured.NestedBool(owner.Object, "spec", "suspend")
			return !suspended
		})
}

func gitOps(r rendering, apiVersion, kind, spec string, active func(*unstructured.Unstructured) bool) Installer {
	declare := func(ctx context.Context, c *Cluster) error {
		return c.Apply(ctx, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: default, name: network}, spec: %s}", apiVersion, kind, spec))
	}
	sync, dropFromGit := unless(r.install)
	return Installer{
		install: func(ctx context.Context, c *Cluster) error {
			return errors.Join(c.define(ctx, apiVersion, kind, apiextensionsv1.NamespaceScoped), declare(ctx, c), r.install(ctx, c))
		},
		reconcile: func(ctx context.Context, c *Cluster) error {
			owner, err := c.get(ctx, apiVersion, kind, metav1.NamespaceDefault, "network")
			if owner == nil || !active(owner) {
				return err
			}
			return sync(ctx, c)
		},
		reapply: sync,
		obey:    []func(context.Context, *Cluster) error{dropFromGit},
	}
}
