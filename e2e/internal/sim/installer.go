package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"example.com/cni-migrate/internal/kube"
)

// Installer is a stand-in for what puts the old plugin in a cluster. It re-applies as upstream's source says that
// the real one does. Each function may be nil, and no two run at once.
type Installer struct {
	// plugin is what it installs, unless that is Calico.
	plugin string
	// foreignDirs is true if root does not own the nodes' CNI directories.
	foreignDirs bool
	install     func(context.Context, *Cluster) error
	// reconcile is what it does all the time, and reapply what it does on an occasion such as a restart or an upgrade.
	reconcile, reapply func(context.Context, *Cluster) error
	// obey are the changes to its own configuration that cleanup asks for, in order.
	obey []func(context.Context, *Cluster) error
}

// SharedCRD is one of Kubernetes' own that Calico's installers ship, and that must outlive Calico.
const SharedCRD = "adminnetworkpolicies.policy.networking.k8s.io"

var crds = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

func (c *Cluster) runInstaller(ctx context.Context) {
	for tick := time.Tick(200 * time.Millisecond); c.installer.reconcile != nil; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			_ = c.asInstaller(ctx, c.installer.reconcile) // as a controller, it tries again
		}
	}
}

func (c *Cluster) asInstaller(ctx context.Context, work func(context.Context, *Cluster) error) error {
	c.installing.Lock()
	defer c.installing.Unlock()
	if work == nil {
		return nil
	}
	return work(ctx, c)
}

// Reapply has the installer apply whatever its configuration says by now.
func (c *Cluster) Reapply(ctx context.Context) error {
	return errors.Join(c.asInstaller(ctx, c.installer.reconcile), c.asInstaller(ctx, c.installer.reapply))
}

// Obey makes the nth change that cleanup asks of the user.
func (c *Cluster) Obey(ctx context.Context, n int) error {
	return c.asInstaller(ctx, c.installer.obey[n])
}

// rendering is Calico's manifest as one installer writes it.
type rendering struct {
	// replace are pairs of old and new text.
	replace             []string
	labels, annotations map[string]string
}

func (r rendering) apply(ctx context.Context, c *Cluster) error {
	manifest, err := fixtures.ReadFile("fixtures/calico.yaml")
	if err != nil {
		return err
	}
	return c.applyEach(ctx, strings.NewReplacer(r.replace...).Replace(string(manifest)), func(object *unstructured.Unstructured) {
		object.SetLabels(r.labels)
		object.SetAnnotations(r.annotations)
	})
}

func (c *Cluster) defineAll(ctx context.Context, apiVersion string, scope apiextensionsv1.ResourceScope, kinds ...string) (err error) {
	for _, kind := range kinds {
		err = errors.Join(err, c.define(ctx, apiVersion, kind, scope))
	}
	return err
}

func (c *Cluster) defineCalico(ctx context.Context, apiVersion string) error {
	return errors.Join(
		c.defineAll(ctx, apiVersion, apiextensionsv1.ClusterScoped, "IPPool", "FelixConfiguration", "GlobalNetworkPolicy", "IPAMBlock"),
		c.define(ctx, apiVersion, "NetworkPolicy", apiextensionsv1.NamespaceScoped),
		c.define(ctx, "policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", apiextensionsv1.ClusterScoped))
}

// get returns an object, or nil.
func (c *Cluster) get(ctx context.Context, apiVersion, kind, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := c.client(apiVersion, kind, namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	return object, nil
}

func (c *Cluster) merge(ctx context.Context, apiVersion, kind, namespace, name, patch string) error {
	_, err := c.client(apiVersion, kind, namespace).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func (c *Cluster) remove(ctx context.Context, apiVersion, kind, namespace, name string) error {
	return kube.IgnoreNotFound(c.client(apiVersion, kind, namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}

func (c *Cluster) client(apiVersion, kind, namespace string) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, kind))
	return c.Dynamic.Resource(resource).Namespace(namespace)
}

// labelCRDs puts an installer's label on all the CRDs that Calico ships.
func (c *Cluster) labelCRDs(ctx context.Context, key, value string) error {
	list, err := c.Dynamic.Resource(crds).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		if name := list.Items[i].GetName(); strings.HasSuffix(name, "projectcalico.org") || name == SharedCRD {
			err = c.merge(ctx, crds.GroupVersion().String(), "CustomResourceDefinition", "", name, fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, value))
		}
	}
	return err
}

func (c *Cluster) pruneCRDs(ctx context.Context, selector string) error {
	return c.Dynamic.Resource(crds).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: selector})
}
