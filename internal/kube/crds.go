package kube

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRDNames returns the resource that each CustomResourceDefinition adds, without reading its schema.
func (c *Cluster) CRDNames(ctx context.Context) ([]schema.GroupResource, error) {
	list, err := c.Metadata.Resource(CRDs).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list CustomResourceDefinitions: %w", err)
	}
	resources := make([]schema.GroupResource, len(list.Items))
	for i, crd := range list.Items {
		resources[i].Resource, resources[i].Group, _ = strings.Cut(crd.Name, ".")
	}
	return resources, nil
}

// GroupCRDs returns a query for each CustomResourceDefinition of exactly this API group.
func (c *Cluster) GroupCRDs(ctx context.Context, group string) ([]Query, error) {
	resources, err := c.CRDNames(ctx)
	var queries []Query
	for _, resource := range resources {
		if resource.Group == group {
			queries = append(queries, Query{Resource: CRDs, Name: resource.String()})
		}
	}
	return queries, err
}

// StoredVersion returns a custom resource in the version that it is stored in, or false if the cluster lacks it.
func (c *Cluster) StoredVersion(ctx context.Context, resource schema.GroupResource) (schema.GroupVersionResource, bool, error) {
	var none schema.GroupVersionResource
	found, err := c.List(ctx, Query{Resource: CRDs, Name: resource.String()})
	if err != nil {
		return none, false, err
	}
	crds, err := Decode[apiextensionsv1.CustomResourceDefinition](found)
	if err != nil || len(crds) == 0 {
		return none, false, err
	}
	for _, version := range crds[0].Spec.Versions {
		if version.Storage && version.Served {
			return resource.WithVersion(version.Name), true, nil
		}
	}
	return none, false, fmt.Errorf("read %s: its stored version is not served", resource)
}

// CustomObjects returns every object of a custom resource, in the version that it is stored in.
func (c *Cluster) CustomObjects(ctx context.Context, resource schema.GroupResource) ([]*unstructured.Unstructured, error) {
	stored, defined, err := c.StoredVersion(ctx, resource)
	if !defined {
		return nil, err
	}
	return c.List(ctx, Query{Resource: stored})
}

// AwaitEstablished waits until a custom resource that was just defined is served.
func (c *Cluster) AwaitEstablished(ctx context.Context, resource schema.GroupResource) error {
	return Await(ctx, c, Query{Resource: CRDs, Name: resource.String()}, func(found []apiextensionsv1.CustomResourceDefinition) (string, error) {
		if len(found) > 0 && apihelpers.IsCRDConditionTrue(&found[0], apiextensionsv1.Established) {
			return "", nil
		}
		return "the CRD " + resource.String() + " to be established", nil
	})
}
