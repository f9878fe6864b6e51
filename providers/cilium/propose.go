package cilium

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/internal/shadow"
)

const (
	linkPrefix        = "lxc"
	hostLink          = "cilium_host"
	listFile          = "05-cilium.conflist"
	defaultTunnelPort = 8472
	defaultRunPath    = "/var/run/cilium"
)

func propose(in check.Input, data []byte) error {
	var loaded helm.Package
	if data != nil {
		var err error
		if loaded, err = helm.Decode(data); err != nil {
			return err
		}
	}
	number := func(path string) int {
		value, _ := loaded.Values.Get(path)
		n, _ := strconv.Atoi(fmt.Sprint(value))
		return n
	}
	to := &in.Plan.To
	to.Plugin, to.LinkPrefix, to.HostLink = "cilium", linkPrefix, hostLink
	to.ConfigFile, to.Entry = listFile, json.RawMessage(`{"type":"cilium-cni"}`)
	to.NodeBits = cmp.Or(number("ipam.operator.clusterPoolIPv4MaskSize"), to.NodeBits)
	to.Routed = in.Plan.From.Routed
	to.TunnelPort = cmp.Or(number("tunnelPort"), freePort(in))
	to.PathMTU = cmp.Or(number("MTU"), pathMTU(in))
	if to.NodeBits < 8 || to.NodeBits > 30 {
		return fault.Usage("ipam.operator.clusterPoolIPv4MaskSize is %d; set it between 8 and 30, or leave it out", to.NodeBits)
	}
	if err := chooseBlock6(to, number("ipam.operator.clusterPoolIPv6MaskSize")); err != nil {
		return err
	}

	d := details{Version: provenVersion, RunPath: defaultRunPath}
	if len(in.Inventory.Nodes) > 0 {
		d.Chain = in.Hosts[in.Inventory.Nodes[0].Name].Chain
	}
	if loaded.Archive == nil {
		sctp, _ := loaded.Values.Get("sctp.enabled")
		d.Conflicts, d.SCTP = valueConflicts(in.Plan, loaded.Values), sctp == true
	} else if err := d.render(in.Plan, loaded); err != nil {
		return err
	}
	to.Description = fmt.Sprintf("Cilium %s, VXLAN on UDP port %d", d.Version, to.TunnelPort)
	to.Opens, to.Details = fmt.Sprintf("UDP %d and TCP 4240", to.TunnelPort), kube.MustJSON(d)
	return nil
}

// chooseBlock6 widens a node's block where a range would otherwise hold more of them than Cilium's allocator takes.
func chooseBlock6(to *plan.Network, given int) error {
	for _, cidr := range to.In(plan.IPv6).CIDRs {
		to.NodeBits6 = cmp.Or(given, min(to.NodeBits6, cidr.Bits()+plan.MostBlockBits6))
		if to.NodeBits6 < 16 || to.NodeBits6 > 126 || to.NodeBits6-cidr.Bits() > plan.MostBlockBits6 {
			return fault.Usage("ipam.operator.clusterPoolIPv6MaskSize is %d; set it between 16 and 126 and at most %d more than the length of %s, or leave it out",
				to.NodeBits6, plan.MostBlockBits6, cidr)
		}
	}
	return nil
}

func freePort(in check.Input) int {
	taken := []int{in.Plan.From.TunnelPort}
	for _, facts := range in.Hosts {
		taken = append(taken, facts.UDPPorts...)
	}
	port := defaultTunnelPort
	for slices.Contains(taken, port) {
		port++
	}
	return port
}

// pathMTU returns the narrowest MTU known, or 0 before the nodes are inspected. Left alone, Cilium
// would take that of the old plugin's tunnel device, and lose its overhead twice.
func pathMTU(in check.Input) int {
	narrowest := in.Plan.From.PathMTU
	for _, facts := range in.Hosts {
		if facts.MTU > 0 && (narrowest == 0 || facts.MTU < narrowest) {
			narrowest = facts.MTU
		}
	}
	return narrowest
}

// render learns from the chart's own output what the agent will run with.
func (d *details) render(p *plan.Plan, loaded helm.Package) error {
	chart, err := loaded.Chart()
	if err != nil {
		return err
	}
	if chart.Name() != "cilium" {
		return fault.Usage("--chart is the chart %q; pass Cilium's", chart.Name())
	}
	d.Version, d.Conflicts = chart.Metadata.Version, valueConflicts(p, loaded.Values)
	if !isProven(d.Version) || len(d.Conflicts) > 0 {
		return nil
	}
	// The last values are tried first, so that nothing that is wrong with them shows only past the point of no return.
	var objects []*unstructured.Unstructured
	for _, when := range []period{alone, beside} {
		if objects, err = loaded.Render(releaseName(p), kube.System, valuesFor(p, loaded.Values, when)); err != nil {
			return fault.Usage("Cilium's chart rejects the values: %s; mend --values or --set", strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	only := func(kind, name string) []*unstructured.Unstructured {
		return slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool {
			return o.GetKind() != kind || name != "" && (o.GetName() != name || o.GetNamespace() != kube.System)
		})
	}
	sets, setErr := kube.Decode[appsv1.DaemonSet](only("DaemonSet", agentSet))
	configs, configErr := kube.Decode[corev1.ConfigMap](only("ConfigMap", configName))
	if err := errors.Join(setErr, configErr); err != nil {
		return fault.Usage("the values make an invalid object: %w; mend --values or --set", err)
	}
	if len(sets) == 0 || len(configs) == 0 || len(only("Deployment", operator)) == 0 {
		d.Conflicts = []string{"agent, operator.enabled, name and namespaceOverride (must be as the chart has them)"}
		return nil
	}
	for _, namespace := range only("Namespace", "") {
		d.Namespaces = append(d.Namespaces, namespace.GetName())
	}
	config := configs[0].Data
	d.Conflicts, d.Identity, d.SCTP = configConflicts(p, config), shadow.SettingsOf(config), config["enable-sctp"] == "true"
	if _, err := shadow.NewDeriver(d.Identity); err != nil {
		return fault.Usage("the value \"labels\" is not valid: %w; mend --values or --set", err)
	}
	d.readAgent(p, sets[0].Spec.Template.Spec)
	return nil
}

func (d *details) readAgent(p *plan.Plan, spec corev1.PodSpec) {
	agent := spec.Containers[0]
	p.Tools = plan.Image{Name: agent.Image, PullPolicy: agent.ImagePullPolicy}
	for _, secret := range spec.ImagePullSecrets {
		p.Tools.PullSecrets = append(p.Tools.PullSecrets, secret.Name)
	}
	d.Privileged = agent.SecurityContext != nil && agent.SecurityContext.Privileged != nil && *agent.SecurityContext.Privileged
	d.RunPath = pods.HostPath(&spec, "cilium-run", defaultRunPath)
}

func isProven(version string) bool {
	return strings.HasPrefix(strings.TrimPrefix(version, "v"), provenMinor+".")
}
