package migrate

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/kube"
)

// doomed returns every object that cleanup deletes, with those that go when their CRD or namespace does.
func (r *run) doomed(ctx context.Context) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, step := range flatten(r.cleanupTable()) {
		if step.Deletes == nil {
			continue
		}
		queries, err := step.Deletes(ctx)
		if err != nil {
			return nil, err
		}
		for _, query := range queries {
			objects, err := r.Cluster.List(ctx, query)
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
			if len(objects) == 0 {
				continue
			}
			if objects, err = r.contents(ctx, query); err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	seen := sets.New[types.UID]()
	return slices.DeleteFunc(all, func(object *unstructured.Unstructured) bool {
		defer seen.Insert(object.GetUID())
		return seen.Has(object.GetUID())
	}), nil
}

// contents returns what goes with a CRD, or with a namespace, less what controllers derive from that.
func (r *run) contents(ctx context.Context, query kube.Query) ([]*unstructured.Unstructured, error) {
	if query.Resource == kube.CRDs {
		return r.Cluster.CustomObjects(ctx, schema.ParseGroupResource(query.Name))
	} else if query.Resource != kube.Namespaces {
		return nil, nil
	}
	var all []*unstructured.Unstructured
	for _, resource := range []schema.GroupVersionResource{kube.DaemonSets, kube.Deployments, kube.Services, kube.ConfigMaps, kube.Secrets,
		kube.ServiceAccounts, kube.Roles, kube.RoleBindings, kube.DisruptionBudgets, kube.NetworkPolicies} {
		objects, err := r.Cluster.List(ctx, kube.Query{Resource: resource, Namespace: query.Name})
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// export saves the doomed objects, and the nodes' annotations, some of which go too.
func (r *run) export(ctx context.Context, path string) error {
	objects, err := r.doomed(ctx)
	if err != nil {
		return err
	}
	kinds := map[string]int{}
	for _, object := range objects {
		kinds[object.GetKind()]++
	}
	for _, node := range r.Cluster.Nodes() {
		stub := &unstructured.Unstructured{}
		stub.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Node"})
		stub.SetName(node.Name)
		stub.SetAnnotations(node.Annotations)
		objects = append(objects, stub)
	}
	var text bytes.Buffer
	for _, object := range objects {
		object.SetManagedFields(nil)
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return err
		}
		text.WriteString("---\n")
		text.Write(document)
	}
	if path == "" {
		path = strings.TrimSuffix(r.Store.Path(), ".db") + "-" + r.record.Run + ".yaml"
	}
	if err := writeDurably(path, text.Bytes()); err != nil {
		return fault.Usage("cannot save what cleanup deletes: %w; pass another --export FILE", err)
	}
	r.remember(ctx, journal.Entry{Event: journal.Exported, Deletes: kinds})
	zerolog.Ctx(ctx).Info().Str("step", "export").Msgf("Saved %d objects to %s", len(objects), path)
	return nil
}

func writeDurably(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}
