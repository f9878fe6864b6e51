package source

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/owner"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

// settingsOf returns the settings of the running agents and operator.
func settingsOf(inv *inventory.Inventory) agents.Settings {
	var config map[string]string
	if found := inv.ConfigMap(kube.System, agents.ConfigMap); found != nil {
		config = found.Data
	}
	return agents.SettingsOf(config, inventory.Find(inv.DaemonSets, kube.System, agents.DaemonSet),
		inventory.Find(inv.Deployments, kube.System, agents.Operator))
}

// detect fills in the plan's old network, installer and owners from the agents' DaemonSet and ConfigMap.
func detect(in check.Input) error {
	set, settings := inventory.Find(in.DaemonSets, kube.System, agents.DaemonSet), settingsOf(in.Inventory)
	if set == nil || settings.Config == nil || len(set.Spec.Template.Spec.Containers) == 0 {
		return fault.Refused("found no Cilium: %s lacks DaemonSet %s or ConfigMap %s; check --context, -f and --from", kube.System,
			agents.DaemonSet, agents.ConfigMap)
	}
	config := settings.Effective()
	number := func(key string) int {
		n, _ := strconv.Atoi(config[key])
		return n
	}
	spec := set.Spec.Template.Spec
	d := stored.Details{Version: strings.TrimPrefix(pods.ImageTag(spec.Containers[0].Image), "v")}
	d.Identity = chart.IdentitySettings(d.Version, config)
	d.ReadAgent(in.Plan, spec)
	in.Plan.Installer = plan.Chart
	in.Plan.Owners = owner.Of(in.Inventory, set)
	for _, o := range in.Plan.Owners {
		if o.Tool == plan.Helm && o.Namespace == kube.System {
			d.Release = o.Name
		}
	}
	in.Plan.Owners = in.Plan.GitOps()
	in.Plan.ConfDir = pods.HostPath(&spec, "etc-cni-netd", "/etc/cni/net.d")
	in.Plan.BinDir = pods.HostPath(&spec, "cni-path", "/opt/cni/bin")
	in.Plan.From = plan.Network{
		Plugin: "cilium", LinkPrefix: agents.LinkPrefix, HostLink: agents.HostLink, Overlay: true, PathMTU: number("mtu"),
		Details:    kube.MustJSON(d),
		ConfigFile: path.Base(cmp.Or(config["write-cni-conf-when-ready"], agents.CNIConfigFile)),
		TunnelPort: cmp.Or(number("tunnel-port"), agents.DefaultTunnelPort),
		CIDRs:      inventory.RangesIn(settings.Operator.Over(settings.Config)["cluster-pool-ipv4-cidr"]),
	}
	from := &in.Plan.From
	from.PathMTU = cmp.Or(from.PathMTU, agents.PathMTU(in))
	from.Description = fmt.Sprintf("Cilium %s, a tunnel on UDP port %d", cmp.Or(d.Version, "of unknown version"), from.TunnelPort)
	return nil
}
