package inventory

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"example.com/cni-migrate/internal/kube"
)

// flag returns the values, split at commas, that a component of kube-system is started with.
func (inv *Inventory) flag(container, name string) []string {
	var specs []*corev1.PodSpec
	for _, pod := range inv.Pods {
		if pod.Namespace == kube.System {
			specs = append(specs, &pod.Spec)
		}
	}
	for _, set := range inv.DaemonSets {
		specs = append(specs, &set.Spec.Template.Spec)
	}
	values := sets.New[string]()
	for _, spec := range specs {
		for _, c := range spec.Containers {
			if c.Name != container {
				continue
			}
			words := strings.Fields(strings.Join(slices.Concat(c.Command, c.Args), " "))
			for i, word := range words {
				key, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
				if !joined && i+1 < len(words) {
					value = words[i+1]
				}
				if key == name {
					values.Insert(strings.Split(value, ",")...)
				}
			}
		}
	}
	return sets.List(values)
}

type kubeadmNetworking struct {
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
}

// systemConfig reads a file of a ConfigMap in kube-system. One that cannot be parsed counts as not found.
func systemConfig[T any](inv *Inventory, name string, keys ...string) (config T, found bool) {
	if configMap := inv.ConfigMap(kube.System, name); configMap != nil {
		for _, key := range keys {
			if text := configMap.Data[key]; text != "" && yaml.Unmarshal([]byte(text), &config) == nil {
				return config, true
			}
		}
	}
	return config, false
}

func (inv *Inventory) kubeadm() kubeadmNetworking {
	config, _ := systemConfig[struct {
		Networking kubeadmNetworking `json:"networking"`
	}](inv, "kubeadm-config", "ClusterConfiguration")
	return config.Networking
}

// PodSubnet returns the IPv4 pod CIDR that kubeadm was given, or "".
func (inv *Inventory) PodSubnet() string {
	for _, cidr := range RangesIn(inv.kubeadm().PodSubnet) {
		if cidr.Addr().Is4() {
			return cidr.String()
		}
	}
	return ""
}

// KubeProxy is kube-proxy's configuration, as far as the API shows it.
type KubeProxy struct {
	// Mode is empty where nothing shows it, as for a process of the host.
	Mode        string `json:"mode"`
	ClusterCIDR string `json:"clusterCIDR"`
	// DetectLocalMode is how it tells the traffic of pods from that of the outside. Empty means by ClusterCIDR.
	DetectLocalMode string `json:"detectLocalMode"`
	DetectLocal     struct {
		BridgeInterface     string `json:"bridgeInterface"`
		InterfaceNamePrefix string `json:"interfaceNamePrefix"`
	} `json:"detectLocal"`
	IPTables struct {
		MasqueradeAll bool `json:"masqueradeAll"`
	} `json:"iptables"`
}

// KnowsPodsByCIDR reports whether it tells pods from the outside by its clusterCIDR.
func (p KubeProxy) KnowsPodsByCIDR() bool {
	return p.DetectLocalMode == "" || p.DetectLocalMode == "ClusterCIDR"
}

// KubeProxyName names its DaemonSet, its container and its ConfigMap.
const KubeProxyName = "kube-proxy"

// KubeProxyFiles are the keys under which installers put its configuration in that ConfigMap.
var KubeProxyFiles = []string{"config.conf", "config", "config.yaml"}

// KubeProxy reads its ConfigMap, and else its flags.
func (inv *Inventory) KubeProxy() KubeProxy {
	const name = KubeProxyName
	proxy, found := systemConfig[KubeProxy](inv, name, KubeProxyFiles...)
	modes := inv.flag(name, "proxy-mode")
	for flag, setting := range map[string]*string{"cluster-cidr": &proxy.ClusterCIDR, "detect-local-mode": &proxy.DetectLocalMode,
		"pod-bridge-interface": &proxy.DetectLocal.BridgeInterface, "pod-interface-name-prefix": &proxy.DetectLocal.InterfaceNamePrefix} {
		if *setting == "" {
			*setting = strings.Join(inv.flag(name, flag), ",")
		}
	}
	switch {
	case slices.Contains(modes, "ipvs"):
		proxy.Mode = "ipvs"
	case proxy.Mode == "" && len(modes) > 0:
		proxy.Mode = modes[0]
	case proxy.Mode == "" && (found || proxy.ClusterCIDR != ""):
		proxy.Mode = "iptables"
	}
	return proxy
}
