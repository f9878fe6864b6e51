package flannel

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

const (
	defaultPort = 8472
	bridgeLink  = "cni0"
)

// validNetworkName is the CNI specification's rule for a network's name. The name becomes part of a path that is deleted.
var validNetworkName = regexp.MustCompile(`\A[a-zA-Z0-9][\w.-]*\z`)

// installation is Flannel as the inventory shows it.
type installation struct {
	set       *appsv1.DaemonSet
	agent     corev1.Container
	config    *corev1.ConfigMap
	cniConfig host.List
	// network is net-conf.json.
	network struct {
		Network                    netip.Prefix
		EnableIPv6, EnableNFTables bool
		Backend                    struct {
			Type      string
			Port, VNI int
		}
	}
}

// Runs reports whether Flannel is in the cluster, as a DaemonSet or inside k3s.
func Runs(inv *inventory.Inventory) bool {
	return findAgent(inv).set != nil || slices.ContainsFunc(inv.Nodes, runsInsideK3s)
}

func findAgent(inv *inventory.Inventory) (found installation) {
	for _, set := range inv.DaemonSets {
		for _, c := range set.Spec.Template.Spec.Containers {
			if len(c.Command) > 0 && path.Base(c.Command[0]) == "flanneld" {
				found.set, found.agent = set, c
			}
		}
	}
	return found
}

func detect(inv *inventory.Inventory) (found installation, err error) {
	if found = findAgent(inv); found.set == nil {
		if slices.ContainsFunc(inv.Nodes, runsInsideK3s) {
			return found, errK3s
		}
		return found, fault.Refused("found no Flannel: no DaemonSet runs flanneld; check --context, -f and --from")
	}
	for _, volume := range found.set.Spec.Template.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		if config := inv.ConfigMap(found.set.Namespace, volume.ConfigMap.Name); config != nil &&
			config.Data["net-conf.json"] != "" {
			found.config = config
		}
	}
	if found.config == nil {
		return found, fault.Refused("found no ConfigMap with net-conf.json among the volumes of DaemonSet %s; "+
			"only Flannel as its manifest installs it is supported", pods.Name(found.set))
	}
	if err := json.Unmarshal([]byte(found.config.Data["net-conf.json"]), &found.network); err != nil ||
		!found.network.Network.Addr().Is4() {
		return found, inv.Invalid("ConfigMap", found.config,
			errors.New("net-conf.json must be JSON with an IPv4 CIDR as its Network"))
	}
	// A CNI config that cannot be read has no name, which a check reports.
	_ = json.Unmarshal([]byte(found.config.Data["cni-conf.json"]), &found.cniConfig)
	return found, nil
}

// flag returns the value of a boolean flag of flanneld.
func (i installation) flag(name string, byDefault bool) bool {
	for _, word := range slices.Backward(slices.Concat(i.agent.Command, i.agent.Args)) {
		if key, value, _ := strings.Cut(strings.TrimLeft(word, "-"), "="); key == name {
			return value != "false" && value != "0"
		}
	}
	return byDefault
}

func (i installation) cniConfigFile() string {
	for _, c := range i.set.Spec.Template.Spec.InitContainers {
		for _, word := range slices.Concat(c.Command, c.Args) {
			if path.Ext(word) == ".conflist" {
				return path.Base(word)
			}
		}
	}
	return "10-flannel.conflist"
}

// fillPlan fills in the plan's old network, installer and owners.
func fillPlan(in check.Input) error {
	found, err := detect(in.Inventory)
	if err != nil {
		return err
	}
	spec := &found.set.Spec.Template.Spec
	in.Plan.Installer = plan.Manifests
	if slices.ContainsFunc(in.Inventory.Nodes, pods.RunsTalos) && found.set.Namespace == kube.System {
		in.Plan.Installer = plan.Talos
	}
	in.Plan.Owners = owner.Of(in.Inventory, found.set)
	in.Plan.ConfDir = pods.HostPath(spec, "cni", "/etc/cni/net.d")
	in.Plan.BinDir = pods.HostPath(spec, "cni-plugin", "/opt/cni/bin")
	in.Notes.Chained = found.cniConfig.ChainedTypes()
	from := found.routing(in.Inventory, found.cniConfig.Name)
	from.Plugin, from.ConfigFile, from.Unenforced = "flannel", found.cniConfigFile(), true
	from.LinkPrefix, from.HostLink = "veth", bridgeLink
	if !found.network.EnableNFTables {
		from.ForwardChain = "FLANNEL-FWD"
	}
	in.Plan.From = from
	return nil
}

// routing returns the network as far as flanneld decides it. networkName is that of the CNI config.
func (i installation) routing(inv *inventory.Inventory, networkName string) plan.Network {
	set, backend := i.set, i.network.Backend
	d := details{Namespace: set.Namespace, DaemonSet: set.Name, ConfigMap: i.config.Name, Account: set.Spec.Template.Spec.ServiceAccountName,
		ListName: networkName, Tunnel: fmt.Sprint("flannel.", cmp.Or(backend.VNI, 1))}
	d.OwnsNamespace = set.Namespace == "kube-flannel" && !slices.ContainsFunc(inv.Controllers(), func(c inventory.Controller) bool {
		return c.Namespace == set.Namespace && c.Name != set.Name
	})
	if i.network.EnableNFTables {
		// Every node has pulled it for flanneld, so it needs no pull secret.
		d.NFTables = &plan.Image{Name: i.agent.Image, PullPolicy: corev1.PullIfNotPresent}
	}
	return plan.Network{
		Description: fmt.Sprintf("Flannel %s, %s", cmp.Or(pods.ImageTag(i.agent.Image), "of unknown version"), backend.Type),
		CIDRs:       []netip.Prefix{i.network.Network.Masked()}, Overlay: true, TunnelPort: cmp.Or(backend.Port, defaultPort),
		HostLink: d.Tunnel, NATChain: "FLANNEL-POSTRTG", Details: kube.MustJSON(d),
	}
}
