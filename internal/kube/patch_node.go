package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodePatch is all that we ever change of a Node outside its status.
type NodePatch struct {
	Metadata MetaPatch `json:"metadata"`
	Spec     struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
		// Taints replace the whole list, which the resource version makes safe.
		Taints *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec,omitzero"`
}

// PatchNode patches the live node as decide says, provided that it has not changed since decide saw it.
// It returns once the cache has caught up.
func (c *Cluster) PatchNode(ctx context.Context, name string, decide func(*corev1.Node, *NodePatch) error) error {
	nodes := c.Typed.CoreV1().Nodes()
	var patched *corev1.Node
	err := OnConflict(func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		patch := NodePatch{Metadata: MetaPatch{ResourceVersion: node.ResourceVersion, Labels: Edits{}, Annotations: Edits{}}}
		if err := decide(node, &patch); err != nil {
			return err
		}
		if patched = node; len(patch.Metadata.Labels)+len(patch.Metadata.Annotations) == 0 && patch.Spec.Unschedulable == nil && patch.Spec.Taints == nil {
			return nil
		}
		patched, err = nodes.Patch(ctx, name, types.MergePatchType, MustJSON(patch), metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("patch node %s: %w", name, err)
	}
	return c.Until(ctx, func() (string, error) {
		if cached := c.Node(name); cached != nil && Older(cached, patched) {
			return "the watch on nodes to catch up", nil
		}
		return "", nil
	}, OnNode(name))
}

// RemoveNodeAnnotations takes those that start with one of the prefixes off every node.
func (c *Cluster) RemoveNodeAnnotations(ctx context.Context, prefixes ...string) error {
	return Each(ctx, c.Nodes(), func(ctx context.Context, node *corev1.Node) error {
		return IgnoreNotFound(c.PatchNode(ctx, node.Name, func(node *corev1.Node, patch *NodePatch) error {
			for key := range node.Annotations {
				if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
					patch.Metadata.Annotations[key] = nil
				}
			}
			return nil
		}))
	})
}
