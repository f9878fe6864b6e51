package shadow

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/wait"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/pods"
)

// awaitEndpoints waits until each pod that the peer has now has an endpoint. Later pods do not hold it up.
func awaitEndpoints(ctx context.Context, c *kube.Cluster, peer Peer) error {
	awaited := slices.DeleteFunc(c.Cache.Pods(), func(pod *corev1.Pod) bool { return len(peer.Addresses(pod)) == 0 })
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exists, err := kube.WatchNames(ctx, c, endpoints)
	if err != nil {
		return err
	}
	return c.Cache.Until(ctx, func() ([]wait.Blocker, error) {
		awaited = slices.DeleteFunc(awaited, func(pod *corev1.Pod) bool { return exists(pod.Namespace, pod.Name) })
		var missing []wait.Blocker
		for _, pod := range awaited {
			now := c.Cache.Pod(pod.Namespace, pod.Name)
			if now != nil && now.DeletionTimestamp == nil && len(peer.Addresses(now)) > 0 &&
				c.Cache.Node(now.Spec.NodeName) != nil {
				missing = append(missing, wait.Blocker{Object: "pod " + pods.Name(pod),
					Reason: "not bridged yet"})
			}
		}
		return missing, nil
	})
}

// Reclaim makes a shadow of the endpoint of a pod that is about to leave Cilium while it runs. An agent deletes only an
// endpoint that has its number, so all agents go on knowing the pod.
func Reclaim(ctx context.Context, c *kube.Cluster, pod *corev1.Pod) error {
	query := kube.Query{Resource: endpoints, Namespace: pod.Namespace, Name: pod.Name}
	return c.Edit(ctx, query, func(object *unstructured.Unstructured) ([]byte, error) {
		found, err := kube.Decode[endpoint]([]*unstructured.Unstructured{object})
		if err != nil || found[0].isShadow() || !found[0].ownedBy(pod) {
			return nil, err
		}
		return kube.MustJSON(map[string]json.RawMessage{
			"metadata": kube.PatchAt(shadowLabels, "labels"), "status": kube.PatchAt[*int64](nil, "id"),
		}), nil
	})
}

// clearShadows deletes every shadow. It releases those that an agent has adopted, or whose pod has stayed on Cilium after Reclaim.
func clearShadows(ctx context.Context, c *kube.Cluster) error {
	return kube.OnConflict(func() error {
		found, err := c.List(ctx, kube.Query{Resource: endpoints, Labels: labels.Set{mark.Shadow: "true"}})
		if err != nil {
			return err
		}
		marked, err := kube.Decode[endpoint](found)
		if err != nil {
			return err
		}
		return kube.Each(ctx, marked, func(ctx context.Context, e endpoint) error {
			if pod := c.Cache.Pod(e.Namespace, e.Name); e.isShadow() && (pod == nil || pods.ServerOf(pod) == "") {
				return remove(ctx, c, &e)
			}
			return release(ctx, c, &e)
		})
	})
}

// Compare fails unless the agent gave the pod exactly this identity.
func Compare(ctx context.Context, c *kube.Cluster, pod *corev1.Pod, derived Identity) error {
	return kube.Await(ctx, c, kube.Query{Resource: endpoints, Namespace: pod.Namespace, Name: pod.Name},
		func(found []endpoint) ([]wait.Blocker, error) {
			// Numbers below 256 are reserved, and one of them stands in while the agent looks the pod up.
			if len(found) == 0 || found[0].Status.Identity.ID < 256 {
				return wait.For("pod "+pods.Name(pod), "Cilium has given it no identity"), nil
			}
			theirs, ours := sets.New(found[0].Status.Identity.Labels...), sets.New(derived.List()...)
			if !theirs.Equal(ours) {
				return nil, fmt.Errorf("only Cilium gives it the labels %q, and only the bridge %q, "+
					"so policy would not hold across the networks",
					sets.List(theirs.Difference(ours)), sets.List(ours.Difference(theirs)))
			}
			return nil, nil
		})
}

// UID waits for the pod's endpoint, and returns its UID.
func UID(ctx context.Context, c *kube.Cluster, pod *corev1.Pod) (uid types.UID, err error) {
	err = kube.Await(ctx, c, kube.Query{Resource: endpoints, Namespace: pod.Namespace, Name: pod.Name},
		func(found []endpoint) ([]wait.Blocker, error) {
			if len(found) == 0 {
				return wait.For("pod "+pods.Name(pod), "not bridged yet"), nil
			}
			uid = found[0].UID
			return nil, nil
		})
	return uid, err
}
