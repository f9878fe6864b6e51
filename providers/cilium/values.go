package cilium

import (
	"context"
	"fmt"
	"slices"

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

const (
	listConfigMap  = "cni-configuration"
	exclusiveValue = "cni.exclusive"
	anyUpgrade     = "may be dropped at your next upgrade"
)

// sharedHost lets another plugin's routes, marks and rules work.
func sharedHost() []setting {
	return []setting{
		{path: "bpf.hostLegacyRouting", value: true, until: alone, droppable: anyUpgrade},
		{path: "enableIdentityMark", value: false, until: alone, droppable: anyUpgrade},
		{path: "extraConfig.prepend-iptables-chains", value: "false", until: alone, droppable: anyUpgrade},
	}
}

// foreignPods has Cilium put up with pods that are not its own, and with their shadows.
func foreignPods() []setting {
	return []setting{
		{path: "extraConfig.enable-stale-cilium-endpoint-cleanup", value: "false"},
		// When another plugin tears Cilium's pods down, their endpoints linger until this sweep.
		{path: "extraConfig.endpoint-gc-interval", value: "5s", quiet: true},
		{path: "operator.unmanagedPodWatcher.restart", value: false, until: promoting},
		{path: "operator.setNodeTaints", value: false, until: promoting},
	}
}

// held has the agents restart when we say so, and not whenever their template changes.
func held() []setting {
	return []setting{{path: "updateStrategy.type", value: "OnDelete", until: promoting, quiet: true}}
}

// valuesOf returns settings by their dotted paths, as an overlay takes them.
func valuesOf(groups ...[]setting) helm.Values {
	values := helm.Values{}
	for _, s := range slices.Concat(groups...) {
		values[s.path] = s.value
	}
	return values
}

// settings are explained in docs/how-it-works.md.
func settings(p *plan.Plan) []setting {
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

		{path: "cni.customConf", value: true},
		{path: "cni.customConf", value: false, from: promoting, until: alone, quiet: true},
		{path: "cni.configMap", value: listConfigMap, from: promoting, until: alone},
		{path: exclusiveValue, value: false, from: promoting, until: alone},
	}
	all = slices.Concat(all, sharedHost(), foreignPods(), held(), masquerading(p, plan.IPv4))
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
