package calico

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	calicov3 "github.com/projectcalico/api/pkg/apis/projectcalico/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
)

const (
	nodeContainer    = "calico-node"
	installContainer = "install-cni"
	defaultVXLANPort = 4789
)

var imageVersion = regexp.MustCompile(`:v?(\d+)\.(\d+)[^@]*`)

// installation is Calico as the inventory shows it.
type installation struct {
	*inventory.Inventory
	set   *appsv1.DaemonSet
	pools []calicov3.IPPool
	felix []calicov3.FelixConfiguration
	bgp   []calicov3.BGPConfiguration
	peers []calicov3.BGPPeer
}

func detect(inv *inventory.Inventory) (installation, error) {
	found := installation{Inventory: inv}
	for _, set := range inv.DaemonSets {
		if container(set, nodeContainer) != nil && found.set == nil {
			found.set = set
		}
	}
	if found.set == nil {
		return found, fault.Refused("found no Calico in this cluster: no DaemonSet runs calico-node; check --context and --from")
	}
	var errs [4]error
	found.pools, errs[0] = inventory.Objects[calicov3.IPPool](inv, stored("ippools"))
	found.felix, errs[1] = inventory.Objects[calicov3.FelixConfiguration](inv, stored("felixconfigurations"))
	found.bgp, errs[2] = inventory.Objects[calicov3.BGPConfiguration](inv, stored("bgpconfigurations"))
	found.peers, errs[3] = inventory.Objects[calicov3.BGPPeer](inv, stored("bgppeers"))
	found.pools = slices.DeleteFunc(found.pools, func(pool calicov3.IPPool) bool { return pool.Labels[mark.Component] != "" })
	return found, errors.Join(errs[:]...)
}

func container(set *appsv1.DaemonSet, name string) *corev1.Container {
	spec := &set.Spec.Template.Spec
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	return nil
}

// variable finds a variable as Felix does, whatever its case.
func variable(c *corev1.Container, name string) *corev1.EnvVar {
	if c != nil {
		for _, env := range slices.Backward(c.Env) {
			if strings.EqualFold(env.Name, name) {
				return &env
			}
		}
	}
	return nil
}

// env returns a variable's value, following it into a ConfigMap.
func (i installation) env(containerName, name string) string {
	c := container(i.set, containerName)
	fromConfigMap := func(configMap, key string) string {
		if found := i.ConfigMap(configMap); found != nil {
			for k, value := range found.Data {
				if strings.EqualFold(k, key) {
					return value
				}
			}
		}
		return ""
	}
	switch env := variable(c, name); {
	case c == nil:
		return ""
	case env != nil && env.ValueFrom != nil && env.ValueFrom.ConfigMapKeyRef != nil:
		return fromConfigMap(env.ValueFrom.ConfigMapKeyRef.Name, env.ValueFrom.ConfigMapKeyRef.Key)
	case env != nil:
		return env.Value
	}
	var value string
	for _, from := range c.EnvFrom {
		if key, ok := strings.CutPrefix(name, from.Prefix); ok && from.ConfigMapRef != nil {
			value = cmp.Or(fromConfigMap(from.ConfigMapRef.Name, key), value)
		}
	}
	return value
}

func (i installation) hostPath(volume, byDefault string) string {
	for _, v := range i.set.Spec.Template.Spec.Volumes {
		if v.Name == volume && v.HostPath != nil {
			return path.Clean(v.HostPath.Path)
		}
	}
	return byDefault
}

// version returns the tag of calico-node's image, and its minor if the major is 3.
func (i installation) version() (tag string, minor int) {
	image := container(i.set, nodeContainer).Image
	match := imageVersion.FindStringSubmatch(image[strings.LastIndex(image, "/")+1:])
	if match == nil {
		return "of unknown version", 0
	}
	if match[1] == "3" {
		minor, _ = strconv.Atoi(match[2])
	}
	return match[0][1:], minor
}

// encapsulation returns the pools' mode and the bytes that it adds to a packet.
func (i installation) encapsulation() (mode string, overhead int) {
	on := func(mode string) bool { return mode != "" && mode != "Never" }
	switch {
	case slices.ContainsFunc(i.pools, func(p calicov3.IPPool) bool { return on(string(p.Spec.VXLANMode)) }):
		return "VXLAN", 50
	case slices.ContainsFunc(i.pools, func(p calicov3.IPPool) bool { return on(string(p.Spec.IPIPMode)) }):
		return "IPIP", 20
	}
	return "BGP without an overlay", 0
}

func (i installation) vxlanPort() int {
	if port, err := strconv.Atoi(i.env(nodeContainer, "FELIX_VXLANPORT")); err == nil {
		return port
	}
	for _, config := range i.felix {
		if config.Name == "default" && config.Spec.VXLANPort != nil {
			return *config.Spec.VXLANPort
		}
	}
	return defaultVXLANPort
}

// directories returns Calico's own directories on a node. Cleaning deletes them whole, so one counts
// only if it is named for Calico.
func (i installation) directories() []string {
	return slices.DeleteFunc([]string{
		i.hostPath("var-lib-calico", "/var/lib/calico"),
		i.hostPath("var-run-calico", "/var/run/calico"),
		path.Dir(i.hostPath("cni-log-dir", "/var/log/calico/cni")),
	}, func(directory string) bool { return path.Base(directory) != "calico" })
}

func propose(in check.Input, _ []byte) error {
	found, err := detect(in.Inventory)
	if err != nil {
		return err
	}
	version, _ := found.version()
	mode, overhead := found.encapsulation()
	from := plan.Network{
		Plugin: "calico", Description: fmt.Sprintf("Calico %s, %s", version, mode),
		TunnelPort: found.vxlanPort(), LinkPrefix: "cali", ForwardChain: "cali-FORWARD",
		ConfigFile: cmp.Or(found.env(installContainer, "CNI_CONF_NAME"), "10-calico.conflist"),
	}
	for _, pool := range found.pools {
		cidr, err := netip.ParsePrefix(pool.Spec.CIDR)
		if err != nil {
			return fault.Refused("IPPool %s has no valid range: %w; mend or delete it", pool.Name, err)
		}
		from.CIDRs = append(from.CIDRs, cidr.Masked())
	}
	// Someone who set Calico's MTU by hand knew of a narrower path than the nodes' devices show.
	if mtu, _ := strconv.Atoi(found.env(installContainer, "CNI_MTU")); mtu > 0 {
		from.PathMTU = mtu + overhead
	}
	d := details{Namespace: found.set.Namespace, DaemonSet: found.set.Name, Directories: found.directories(), Pin: found.pin(in.Plan.To)}
	if found.set.Spec.Selector != nil {
		d.PodLabels = found.set.Spec.Selector.MatchLabels
	}
	if d.Pin != "" {
		d.Unpinned = variable(container(found.set, nodeContainer), methodVariable)
	}
	from.Details = kube.MustJSON(d)
	in.Plan.From = from
	in.Plan.ConfDir = found.hostPath("cni-net-dir", "/etc/cni/net.d")
	in.Plan.BinDir = found.hostPath("cni-bin-dir", "/opt/cni/bin")
	return nil
}
