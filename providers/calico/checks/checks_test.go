package checks

import (
	"net/netip"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/bgp"
	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/detect"
	"example.com/cni-migrate/providers/calico/internal/calicotest"
	"example.com/cni-migrate/providers/calico/internal/nodeip"
)

func TestChecks(t *testing.T) {
	both := checktest.Both
	image := func(name string) calicotest.Change {
		return func(in check.Input) { calico.Container(in.DaemonSets[0], calico.NodeContainer).Image = name }
	}
	deployment := func(name string) calicotest.Change {
		return func(in check.Input) {
			in.Deployments = append(in.Deployments,
				checktest.Parse[appsv1.Deployment]("{metadata: {namespace: kube-system, name: "+name+"}, spec: {template: {spec: "+
					"{containers: [{image: calico/x}]}}}}"))
		}
	}
	names := func(text string) calicotest.Change {
		return func(in check.Input) {
			in.Mentions.Gather(inventory.ConfigMaps,
				checktest.Parse[corev1.ConfigMap]("{metadata: {namespace: shop, name: rules}, data: {a: '"+text+"'}}"))
		}
	}
	operatorRuns := func(namespace, name string) calicotest.Change {
		return both(calicotest.Declare("name: default", "{}"), deployment(name),
			func(in check.Input) { in.Deployments[0].Namespace = namespace })
	}
	ipam := func(kind string) calicotest.Change {
		return calicotest.Env(calico.InstallContainer, "CNI_NETWORK_CONFIG",
			`{"plugins": [{"mtu": __CNI_MTU__, "ipam": {"type": "`+kind+`"}}]}`)
	}
	annotation := func(key string) calicotest.Change { return func(in check.Input) { in.Pods[0].Annotations[key] = "x" } }
	kopsOn := func(provider string) calicotest.Change {
		return both(calicotest.Labelled(calicotest.KOpsLabel, calicotest.KOpsAddon),
			func(in check.Input) { in.Inventory.Nodes[0].Spec.ProviderID = provider })
	}
	nftables := func(in check.Input) {
		in.ConfigMaps = append(in.ConfigMaps,
			checktest.Parse[corev1.ConfigMap]("{metadata: {namespace: kube-system, name: kube-proxy}, data: {config.conf: 'mode: "+
				"nftables'}}"))
	}
	autoCreate := func(value string) calicotest.Change {
		return calicotest.Object("kubecontrollersconfigurations", "KubeControllersConfiguration",
			"{controllers: {node: {hostEndpoint: {autoCreate: "+value+"}}}}")
	}
	announced := func(in check.Input) {
		in.BGP.Groups = []bgp.Group{{Peers: []bgp.Peer{{Address: netip.MustParseAddrPort("192.0.2.254:179"),
			Announce: []bgp.Announcement{{Of: bgp.Pods}}}}}}
	}
	const set, config = "kube-system/calico-node", "FelixConfiguration default"
	checktest.Run(t, Source(), calicotest.Healthy, detect.Source, []checktest.Case{
		checktest.Trips("calico-absent", "-f",
			func(in check.Input) {
				in.Files, in.DaemonSets = &inventory.Files{},
					nil
				clear(in.Custom)
			}, func(in check.Input) { in.Files, in.DaemonSets = &inventory.Files{}, nil }),
		checktest.Trips("calico-owner", "Deployment kube-system/tigera-operator", deployment(calico.OperatorName),
			both(deployment(calico.OperatorName), calicotest.Declare("name: default", "{}"))),
		checktest.Trips("calico-owner", "kapp", calicotest.Labelled("kapp.k14s.io/app", "1"),
			calicotest.Labelled(calicotest.KOpsLabel, calicotest.KOpsAddon)),
		checktest.Trips("gitops-reverts-pin", "Flux Kustomization net", calicotest.Flux("{}"), calicotest.Flux("{suspend: true}")),
		checktest.Trips("gitops-reverts-pin", "Flux Kustomization net", calicotest.Flux("{}"),
			both(calicotest.Flux("{}"), calicotest.Env(calico.NodeContainer, nodeip.IPv4.Variable(), nodeip.ByInternalIP))),
		checktest.Trips("gitops-reverts-pin", "Argo CD Application argocd/net",
			both(calicotest.Labelled(owner.InstanceLabel, "net"), calicotest.Argo("{automated: {}}")),
			both(calicotest.Labelled(owner.InstanceLabel, "net"), calicotest.Argo("{automated: {enabled: false}}"))),
		checktest.Trips("pin-may-not-last", "k0s", calicotest.Labelled(calicotest.K0sLabel, "calico"), calicotest.K0s("")),
		checktest.Trips("possible-owner", "net", calicotest.Labelled(owner.InstanceLabel, "net"),
			both(calicotest.Labelled(owner.InstanceLabel, "net"), calicotest.Argo("{}"))),
		checktest.Trips("kops-firewall", "GCE", kopsOn("gce://a/b"), kopsOn("aws:///a/b")),
		checktest.Trips("calico-version", "v3.25.2", image("calico/node:v3.25.2"), image("calico/node:v3.26.0")),
		checktest.Trips("calico-version", "v3.33.0", image("calico/node:v3.33.0"), image("calico/node:v3.32.1@sha256:3a26")),
		checktest.Trips("calico-version", detect.UnknownVersion, image("calico/node@sha256:3a26"),
			both(image("calico/node@sha256:3a26"),
				calicotest.Object("clusterinformations", "ClusterInformation", "{calicoVersion: v3.30.0}"))),
		checktest.Trips("calico-not-the-network", set, calicotest.Declare("name: default", "{cni: {type: AmazonVPC}}"),
			calicotest.Declare("name: default", "{kubernetesProvider: EKS, cni: {type: Calico}}")),
		checktest.Trips("calico-ebpf", set, calicotest.Declare("name: default", "{calicoNetwork: {linuxDataplane: BPF}}"),
			calicotest.Declare("name: default", "{calicoNetwork: {linuxDataplane: Iptables}}")),
		checktest.Trips("calico-nftables-auto", set, both(nftables, image("calico/node:v3.32.0")),
			both(nftables, image("calico/node:v3.32.0"), calicotest.Felix("{nftablesMode: Disabled}"))),
		checktest.Trips("calico-settings", config, calicotest.Felix("{natOutgoingAddress: 192.0.2.9}"),
			calicotest.Felix("{logSeverityScreen: Info, floatingIPs: Disabled}")),
		checktest.Trips("calico-settings", set, calicotest.Env(calico.NodeContainer, "FELIX_SomethingNew", "1"),
			calicotest.Env(calico.NodeContainer, "FELIX_DEFAULTENDPOINTTOHOSTACTION", "ACCEPT")),
		checktest.Trips("kube-proxy-ipvs", "kube-system/kube-proxy", func(in check.Input) { in.Plan.KubeProxy.IPVS = true }, checktest.Nothing),
		checktest.Trips("calico-drift", "IPPool default",
			calicotest.Env(calico.NodeContainer, "CALICO_IPV4POOL_IPIP", "CrossSubnet"),
			calicotest.Env(calico.NodeContainer, "CALICO_IPV4POOL_IPIP", "always")),
		checktest.Trips("calico-annotations", "shop/web", annotation("qos.projectcalico.org/egressPacketRate"),
			annotation("notprojectcalico.org/x")),
		checktest.Trips("calico-host-endpoints", "KubeControllersConfiguration default", autoCreate("Enabled"), autoCreate("Disabled")),
		checktest.Trips("calico-datastore", set, calicotest.Env(calico.NodeContainer, "ETCD_ENDPOINTS", ""),
			calicotest.Env(calico.NodeContainer, "DATASTORE_TYPE", "kubernetes")),
		checktest.Trips("calico-not-the-network", set, ipam("host-local"), ipam("calico-ipam")),
		checktest.Trips("calico-not-the-network", set, calicotest.Env(calico.NodeContainer, "CLUSTER_TYPE", "k8s,canal"),
			calicotest.Env(calico.NodeContainer, "CLUSTER_TYPE", "k8s,bgp")),
		checktest.Trips("calico-names", "ConfigMap/shop/rules", names("iptables -i cali+"), names("iptables -i eth+")),
		checktest.Trips("calico-names-in-filters", "ConfigMap/shop/rules", names("exclude: cali.*"), names("exclude: calibrate")),
		checktest.Trips("calico-gateway", "tigera-gateway/envoy", operatorRuns(calico.GatewayNamespace, "envoy"),
			operatorRuns("shop", "envoy")),
		checktest.Trips("calico-namespaces", "Deployment/calico-system/tools", operatorRuns(calico.OperatorNamespace, "tools"),
			operatorRuns(calico.OperatorNamespace, calico.Typha)),
		checktest.Trips("calico-extras", "kube-system/calico-vpp", deployment("calico-vpp"), deployment(calico.Typha)),
		checktest.Trips("calico-unhealthy", "n2", func(in check.Input) { in.Pods[3].Status.Conditions = nil },
			func(in check.Input) { in.Pods[2].Status.Conditions = nil }),
		checktest.Trips("calico-ebpf", config, calicotest.Felix("{bpfEnabled: true}"), calicotest.Felix("{bpfEnabled: false}")),
		checktest.Trips("calico-ebpf", set, calicotest.Env(calico.NodeContainer, "FELIX_BpfEnabled", "Yes"),
			calicotest.Env(calico.NodeContainer, "FELIX_BPFENABLED", "false")),
		checktest.Trips("calico-nftables", config, calicotest.Felix("{nftablesMode: Enabled}"),
			calicotest.Felix("{nftablesMode: Disabled}")),
		checktest.Trips("calico-wireguard", config, calicotest.Felix("{wireguardEnabledV6: true}"),
			calicotest.Felix("{wireguardMTU: 1400}")),
		checktest.Trips("calico-append-mode", set, calicotest.Env(calico.NodeContainer, "FELIX_CHAININSERTMODE", "append"),
			calicotest.Env(calico.NodeContainer, "FELIX_CHAININSERTMODE", "insert")),
		checktest.Trips("calico-other-objects", "IPReservation default", calicotest.Object("ipreservations", "IPReservation", "{}"),
			calicotest.Object("tiers", "IPReservation", "{}")),
		checktest.Trips("calico-host-endpoints", "HostEndpoint default", calicotest.Object("hostendpoints", "HostEndpoint", "{}"),
			checktest.Nothing),
		checktest.Trips("calico-routed-pods", "default", calicotest.OnlyPool("{cidr: 10.244.0.0/16}"),
			both(calicotest.OnlyPool("{cidr: 10.244.0.0/16}"), announced)),
		checktest.Trips("calico-routed-pods", "second",
			both(announced, calicotest.Object("ippools", "IPPool", "{cidr: 10.1.0.0/16, disabled: true}")), checktest.Nothing),
		checktest.Trips("calico-several-pools", "second", calicotest.Object("ippools", "IPPool", "{cidr: 10.1.0.0/16}"),
			calicotest.Object("ippools", "IPPool", "{cidr: 'fd00:1::/64'}")),
		checktest.Trips("calico-several-pools", "second", calicotest.Object("ippools", "IPPool", "{cidr: 10.1.0.0/16}"),
			calicotest.Object("ippools", "IPPool", "{cidr: 10.1.0.0/16, disabled: true}")),
		checktest.Trips("calico-annotations", "shop/web", annotation("cni.projectcalico.org/ipAddrs"),
			annotation(calico.PodIPAnnotation)),
		checktest.Trips("calico-no-overlay", "default", calicotest.OnlyPool("{cidr: 10.244.0.0/16, ipipMode: Never}"),
			calicotest.OnlyPool("{cidr: 10.244.0.0/16, vxlanMode: CrossSubnet}")),
	})
}
