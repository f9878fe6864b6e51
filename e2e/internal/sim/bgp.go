package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	ciliumclient "github.com/cilium/cilium/pkg/k8s/apis/cilium.io/client"
	ciliumv2 "github.com/cilium/cilium/pkg/k8s/apis/cilium.io/v2"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/cni-migrate/e2e/internal/felix"
	"example.com/cni-migrate/internal/kube"
)

const ciliumV2 = "cilium.io/v2"

// Password is that of one of the routers.
const Password = "simulated-word"

// Peered is Calico from its manifest with routed pods: two routers for all nodes, and a third for n1.
func Peered() Installer {
	calico := rendering{replace: []string{"calico_backend: vxlan", "calico_backend: bird", "vxlanMode: Always, natOutgoing: true", "ipipMode: Never"}}
	return Installer{reconcile: speak, install: func(ctx context.Context, c *Cluster) error {
		return errors.Join(calico.install(ctx, c), c.define(ctx, calicoV1, "BGPPeer", apiextensionsv1.ClusterScoped), c.Apply(ctx, `
{apiVersion: `+calicoV1+`, kind: BGPPeer, metadata: {name: left}, spec: {peerIP: 198.51.100.1, asNumber: 65001}}
---
{apiVersion: `+calicoV1+`, kind: BGPPeer, metadata: {name: right}, spec: {peerIP: 198.51.100.2, asNumber: 65002}}
---
{apiVersion: `+calicoV1+`, kind: BGPPeer, metadata: {name: own}, spec: {node: n1, peerIP: 198.51.100.3, asNumber: 65003, password: {secretKeyRef: {name: router, key: word}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: router, namespace: kube-system}, stringData: {word: `+Password+`}}`))
	}}
}

// DefineCiliumBGP adds the CRDs as Cilium ships them, but for the one whose status the simulation writes.
func (c *Cluster) DefineCiliumBGP(ctx context.Context) error {
	for _, name := range []string{ciliumclient.BGPClusterConfigCRDName, ciliumclient.BGPPeerConfigCRDName, ciliumclient.BGPAdvertisementCRDName, ciliumclient.BGPNodeConfigOverrideCRDName} {
		crd := ciliumclient.GetPregeneratedCRD(slog.New(slog.DiscardHandler), name)
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&crd)
		if err != nil {
			return err
		}
		if _, err := c.Dynamic.Resource(crds).Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return c.define(ctx, ciliumV2, "CiliumBGPNodeConfig", apiextensionsv1.ClusterScoped)
}

func (c *Cluster) all(ctx context.Context, apiVersion, kind string) ([]*unstructured.Unstructured, error) {
	list, err := c.client(apiVersion, kind, "").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, kube.IgnoreNotFound(err)
	}
	var objects []*unstructured.Unstructured
	for i := range list.Items {
		objects = append(objects, &list.Items[i])
	}
	return objects, nil
}

// calicoSessions returns, by peer address, the name that BIRD would give each session of a node.
func (c *Cluster) calicoSessions(ctx context.Context, node *corev1.Node) (map[string]string, error) {
	peers, err := c.all(ctx, calicoV1, "BGPPeer")
	sessions := map[string]string{}
	for _, peer := range peers {
		field := func(name string) string {
			value, _, _ := unstructured.NestedString(peer.Object, "spec", name)
			return value
		}
		switch selector := field("nodeSelector"); {
		case selector == "" && field("node") == "":
			sessions[field("peerIP")] = "Global"
		case selector == "" && field("node") == node.Name, selector != "" && felix.Selects(selector, node.Labels):
			sessions[field("peerIP")] = "Node"
		}
	}
	return sessions, err
}

func (c *Cluster) ciliumSessions(ctx context.Context, node *corev1.Node) (addresses []string, err error) {
	objects, err := c.all(ctx, ciliumV2, "CiliumBGPClusterConfig")
	configs, decodeErr := kube.Decode[ciliumv2.CiliumBGPClusterConfig](objects)
	selectors, selectorErr := kube.Decode[struct {
		Spec struct {
			Nodes metav1.LabelSelector `json:"nodeSelector"`
		} `json:"spec"`
	}](objects)
	if err := errors.Join(err, decodeErr, selectorErr); err != nil {
		return nil, err
	}
	for i, config := range configs {
		if selector, err := metav1.LabelSelectorAsSelector(&selectors[i].Spec.Nodes); err != nil || !selector.Matches(labels.Set(node.Labels)) {
			continue
		}
		if addresses != nil {
			c.violate("gave node %s two CiliumBGPClusterConfigs", node.Name)
		}
		for _, peer := range config.Spec.BGPInstances[0].Peers {
			addresses = append(addresses, *peer.PeerAddress)
		}
	}
	slices.Sort(addresses)
	return addresses, nil
}

// speak does for both plugins what their BGP daemons would.
func speak(ctx context.Context, c *Cluster) error {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		cilium, ciliumErr := c.ciliumSessions(ctx, &node)
		calico, calicoErr := c.calicoSessions(ctx, &node)
		again, againErr := c.ciliumSessions(ctx, &node)
		if err := errors.Join(calicoErr, ciliumErr, againErr); err != nil {
			return err
		}
		if len(calico) > 0 && len(cilium) > 0 && len(again) > 0 {
			c.violate("had both plugins speak BGP on %s", node.Name)
		}
		c.ChangeHost(node.Name, func(host *Host) { host.CalicoPeers, host.CiliumPeers = len(calico), strings.Join(cilium, " ") })
		err = errors.Join(err, c.reportSessions(ctx, node.Name, cilium))
	}
	return err
}

func (c *Cluster) reportSessions(ctx context.Context, node string, addresses []string) error {
	if len(addresses) == 0 {
		return kube.IgnoreNotFound(c.client(ciliumV2, "CiliumBGPNodeConfig", "").Delete(ctx, node, metav1.DeleteOptions{}))
	}
	state, peers := "established", ""
	if c.Hosts()[node].Shunned {
		state = "active"
	}
	for _, address := range addresses {
		peers += fmt.Sprintf("{peerAddress: %s, peeringState: %s, routeCount: [{advertised: 1}]},", address, state)
	}
	return c.Apply(ctx, fmt.Sprintf("apiVersion: %s\nkind: CiliumBGPNodeConfig\nmetadata: {name: %s}\nstatus: {bgpInstances: [{peers: [%s]}]}", ciliumV2, node, peers))
}

// awaitSessions answers once Calico's sessions on the task's node are as its arguments want them.
func (c *Cluster) awaitSessions(ctx context.Context, task *corev1.Pod) error {
	node, err := c.Client.CoreV1().Nodes().Get(ctx, task.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	sessions, err := c.calicoSessions(ctx, node)
	for pair := range slices.Chunk(arguments(task)[1:], 2) {
		if found := cmp.Or(sessions[pair[0]], "none"); found != pair[1] && (pair[1] != "*" || found == "none") {
			return errNotYet
		}
	}
	return err
}
