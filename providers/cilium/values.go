package cilium

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/internal/plan"
)

// period is a stretch of the release's life with values of its own.
type period int

const (
	// arriving lasts while the agents of a large cluster first start.
	arriving period = iota - 1
	// beside lasts while the old plugin has pods.
	beside
	// promoting lasts while the agents restart with their final settings.
	promoting
	alone
)

// setting is one value that we decide.
type setting struct {
	path  string
	value any
	// from and until bound the periods in which it applies.
	from, until period
	// quiet is for a value that the user may set differently: theirs applies once ours ends.
	quiet bool
	// droppable, for a value that outlasts the run, says when the user can do without it.
	droppable string
}

const listConfigMap = "cni-configuration"

// settings are explained in docs/how-it-works.md.
func settings(p *plan.Plan) []setting {
	const anyUpgrade = "may be dropped at your next upgrade"
	all := []setting{
		{path: "ipam.mode", value: "cluster-pool", until: alone},
		{path: "ipam.operator.clusterPoolIPv4PodCIDRList", value: p.To.In(plan.IPv4).Ranges(), until: alone},
		{path: "ipam.operator.clusterPoolIPv4MaskSize", value: p.To.NodeBits, until: alone},
		{path: "routingMode", value: "tunnel", until: alone},
		{path: "tunnelProtocol", value: "vxlan", until: alone},
		{path: "tunnelPort", value: p.To.TunnelPort, until: alone},
		{path: "MTU", value: p.To.PathMTU, until: alone, droppable: anyUpgrade + ", if the nodes' devices show the true MTU"},
		{path: "policyEnforcementMode", value: "default", until: alone},
		{path: "cni.confPath", value: p.ConfDir, until: alone},
		{path: "cni.binPath", value: p.BinDir, until: alone},
		{path: "cni.uninstall", value: false, until: alone},
		{path: "bpf.hostLegacyRouting", value: true, until: alone, droppable: anyUpgrade},
		{path: "enableIdentityMark", value: false, until: alone, droppable: anyUpgrade},
		{path: "extraConfig.prepend-iptables-chains", value: "false", until: alone, droppable: anyUpgrade},

		{path: "cni.customConf", value: true},
		{path: "extraConfig.enable-stale-cilium-endpoint-cleanup", value: "false"},
		// In a rollback the old plugin tears Cilium's pods down, and their endpoints linger until this sweep.
		{path: "extraConfig.endpoint-gc-interval", value: "5s", quiet: true},

		{path: "operator.unmanagedPodWatcher.restart", value: false, until: promoting},
		{path: "operator.setNodeTaints", value: false, until: promoting},
		// The agents restart when we say so, and not whenever their template changes.
		{path: "updateStrategy.type", value: "OnDelete", until: promoting, quiet: true},

		{path: "cni.customConf", value: false, from: promoting, until: alone, quiet: true},
		{path: "cni.configMap", value: listConfigMap, from: promoting, until: alone},
		{path: "cni.exclusive", value: false, from: promoting, until: alone},
	}
	all = append(all, masquerading(p, plan.IPv4)...)
	if p.To.Has(plan.IPv6) {
		all = append(append(all, masquerading(p, plan.IPv6)...),
			setting{path: "ipv6.enabled", value: true, until: alone},
			setting{path: "ipam.operator.clusterPoolIPv6PodCIDRList", value: p.To.In(plan.IPv6).Ranges(), until: alone},
			setting{path: "ipam.operator.clusterPoolIPv6MaskSize", value: p.To.NodeBits6, until: alone})
	}
	if p.BGP {
		all = append(all,
			setting{path: "bgpControlPlane.enabled", value: true, until: alone},
			setting{path: "bgpControlPlane.secretsNamespace.name", value: kube.System, until: alone},
			setting{path: "bgpControlPlane.statusReport.enabled", value: true, until: promoting})
	}
	if p.Installer == plan.MicroK8s {
		all = append(all, setting{path: "daemon.runPath", value: "/var/snap/microk8s/current/var/run/cilium", until: alone})
	}
	return all
}

// masquerading is the old plugin's work until promotion, and nobody's where pods are routed.
func masquerading(p *plan.Plan, family plan.Family) []setting {
	path := "enable" + string(family) + "Masquerade"
	if !p.To.Masquerades(family) {
		return []setting{{path: path, value: false, until: alone}}
	}
	return []setting{{path: path, value: false}, {path: path, value: true, from: promoting, until: alone, quiet: true}}
}

func valuesFor(p *plan.Plan, user helm.Values, when period) helm.Values {
	values := user.Clone()
	for _, s := range settings(p) {
		if s.from <= max(when, beside) && when <= s.until {
			values.Set(s.path, s.value)
		}
	}
	if when == arriving {
		values.Set("nodeSelector."+mark.Admitted, "true")
	}
	return values
}

// valueConflicts names each value of the user's that ours would have to override.
func valueConflicts(p *plan.Plan, user helm.Values) []string {
	var conflicts []string
	for _, s := range settings(p) {
		theirs, set := user.Get(s.path)
		unset := slices.Contains([]string{"", "0"}, fmt.Sprint(theirs))
		switch {
		case !set || unset || s.quiet:
		case fmt.Sprint(theirs) != fmt.Sprint(s.value):
			conflicts = append(conflicts, fmt.Sprintf("%s (must be %v)", s.path, s.value))
		case s.path == "cni.configMap":
			conflicts = append(conflicts, s.path+" (must be unset until cleanup)")
		}
	}
	return conflicts
}

// configConflicts judges what the agent will really read, so that extraConfig cannot slip a setting past.
func configConflicts(p *plan.Plan, config map[string]string) []string {
	return differences(config, labels.Merge(provenConfig(), labels.Set{
		"custom-cni-conf":                      "true",
		"write-cni-conf-when-ready":            "",
		"cni-chaining-mode":                    "none",
		"enable-ipv6":                          strconv.FormatBool(p.To.Has(plan.IPv6)),
		"enable-ipv4-masquerade":               "false",
		"enable-host-legacy-routing":           "true",
		"enable-identity-mark":                 "false",
		"kube-proxy-replacement":               "false",
		"enable-stale-cilium-endpoint-cleanup": "false",
	}))
}

// provenConfig is what Cilium must run with beside another plugin, in either role.
func provenConfig() labels.Set {
	return labels.Set{
		"ipam":                                     "cluster-pool",
		"routing-mode":                             "tunnel",
		"datapath-mode":                            "veth",
		"enable-ipv4":                              "true",
		"enable-bpf-masquerade":                    "false",
		"enable-endpoint-routes":                   "false",
		"enable-host-firewall":                     "false",
		"enable-wireguard":                         "false",
		"enable-ipsec":                             "false",
		"enable-policy":                            "default",
		"enable-k8s-networkpolicy":                 "true",
		"enable-cilium-network-policy":             "true",
		"enable-cilium-clusterwide-network-policy": "true",
		"enable-non-default-deny-policies":         "true",
		"enable-icmp-rules":                        "true",
		"allow-localhost":                          "always",
		"policy-cidr-match-mode":                   "",
		"policy-audit-mode":                        "false",
		"identity-allocation-mode":                 "crd",
		"identity-management-mode":                 "agent",
		"disable-endpoint-crd":                     "false",
		"enable-cilium-endpoint-slice":             "false",
		"label-prefix-file":                        "",
	}
}

// differences names each key that is set otherwise than is wanted.
func differences(config map[string]string, wanted labels.Set) []string {
	var conflicts []string
	for key, wanted := range wanted {
		if actual := config[key]; actual != "" && actual != wanted {
			conflicts = append(conflicts, fmt.Sprintf("%s in %s (must be %q)", key, configName, wanted))
		}
	}
	slices.Sort(conflicts)
	return conflicts
}

func (t target) finalValues(context.Context) (string, error) {
	d, err := detailsOf(t.Plan)
	if err != nil {
		return "", err
	}
	values, err := t.release().Values()
	if err != nil {
		return "", err
	}
	comments := map[string]string{"tunnelPort": "never change this: a rollout would split the cluster"}
	for _, s := range settings(t.Plan) {
		if s.droppable != "" {
			comments[s.path] = s.droppable
		}
	}
	text, err := values.YAML(comments)
	return fmt.Sprintf("# The values of Helm release %s. Keep them, and pass them to every upgrade:\n"+
		"#   helm upgrade %[1]s %s --version %s --namespace kube-system --values THIS_FILE\n%s%s",
		releaseName(t.Plan), officialChart, d.Version, commented(adoption(t.Plan)), text), err
}
