package sim

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
)

const (
	flannel     = "flannel"
	cilium      = "cilium"
	flannelNote = "flannel.alpha.coreos.com/public-ip"
)

// Flannel is Flannel applied once, by hand.
func Flannel() Installer {
	return Installer{plugin: flannel, install: func(ctx context.Context, c *Cluster) error {
		manifest, err := fixtures.ReadFile("fixtures/flannel.yaml")
		if err != nil {
			return err
		}
		return c.Apply(ctx, string(manifest))
	}}
}

// Cilium is a release of the chart with its own values.
func Cilium() Installer {
	return Installer{plugin: cilium, install: func(ctx context.Context, c *Cluster) error { return c.DeployCilium(ctx) }}
}

// DeployCilium does what "helm upgrade --install --reset-values" does, with each of set after a --set.
func (c *Cluster) DeployCilium(ctx context.Context, set ...string) error {
	chart, err := helm.Load(ctx, helm.Source{Reference: c.Chart}, nil, append(set, "ipam.operator.clusterPoolIPv4PodCIDRList={"+CiliumNet+"0.0/16}"))
	if err != nil {
		return err
	}
	cluster, err := kube.New(c.Config, time.Minute)
	if err != nil {
		return err
	}
	return helm.Release{Cluster: cluster, Namespace: system, Name: cilium}.Deploy(ctx, chart, chart.Values)
}

// CalicoManifest returns one to install Calico from: with CRDs, and with the range in place of a pool.
func CalicoManifest() (string, error) {
	fixture, err := fixtures.ReadFile("fixtures/calico.yaml")
	_, manifest, _ := strings.Cut(string(fixture), "---\n")
	manifest = strings.Replace(manifest, "        env:\n", "        env:\n        - {name: CALICO_IPV4POOL_CIDR, value: "+CalicoNet+"0.0/16}\n", 1)
	for _, kind := range []string{"IPPool", "FelixConfiguration"} {
		manifest += fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.crd.projectcalico.org}
spec:
  group: crd.projectcalico.org
  scope: Cluster
  names: {kind: %[1]s, plural: %[2]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, kind, strings.ToLower(kind))
	}
	return manifest + "---\n{apiVersion: " + calicoV1 + ", kind: FelixConfiguration, metadata: {name: default}}\n", err
}
