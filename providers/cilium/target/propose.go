package target

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

// propose fills in the plan's new network from the inventory and the loaded chart, which may be nil.
func propose(in check.Input, data []byte) error {
	var loaded helm.Package
	if data != nil {
		var err error
		if loaded, err = helm.Decode(data); err != nil {
			return err
		}
	}
	overrides, err := chart.Overrides(loaded.Values)
	if err != nil {
		return fault.Usage("%w; fix --values or --set", err)
	}
	// number returns the user's choice of a setting, from a flag or a variable, or else from the value.
	number := func(path string, override agents.Override) int {
		value, _ := loaded.Values.Get(path)
		n, _ := strconv.Atoi(cmp.Or(override.Value, fmt.Sprint(value)))
		return n
	}
	to := &in.Plan.To
	to.Plugin = "cilium"
	to.LinkPrefix = agents.LinkPrefix
	to.HostLink = agents.HostLink
	to.NATChain = "CILIUM_POST_nat"
	to.ConfigFile = agents.CNIConfigFile
	to.Entry = json.RawMessage(`{"type":"cilium-cni"}`)
	to.NodeBits = cmp.Or(number("ipam.operator.clusterPoolIPv4MaskSize", overrides.Operator["cluster-pool-ipv4-mask-size"]), to.NodeBits)
	to.Routed = in.Plan.From.Routed
	in.Notes.TranslatesServices = true
	to.TunnelPort = cmp.Or(number("tunnelPort", overrides.Agent["tunnel-port"]), freePort(in))
	to.PathMTU = cmp.Or(number("MTU", overrides.Agent["mtu"]), agents.PathMTU(in))
	if to.NodeBits < 8 || to.NodeBits > 30 {
		return fault.Usage("ipam.operator.clusterPoolIPv4MaskSize is %d; set it between 8 and 30, or leave it out", to.NodeBits)
	}
	nodeBits6 := number("ipam.operator.clusterPoolIPv6MaskSize", overrides.Operator["cluster-pool-ipv6-mask-size"])
	if err := chooseIPv6MaskSize(to, nodeBits6); err != nil {
		return err
	}

	d := stored.Details{Version: chart.ProvenVersion, RunPath: stored.DefaultRunPath,
		CPU: chart.CPURequest(in.Inventory, loaded.Values)}
	d.ForeignDirs = len(foreignDirs(in)) > 0
	d.Talos = slices.ContainsFunc(in.Inventory.Nodes, pods.RunsTalos)
	if len(in.Inventory.Nodes) > 0 {
		d.Chain = in.Hosts[in.Inventory.Nodes[0].Name].Chain
	}
	if err := chart.Read(&d, in.Plan, loaded, in.Inventory); err != nil {
		return err
	}
	to.Description = fmt.Sprintf("Cilium %s, VXLAN on UDP port %d", d.Version, to.TunnelPort)
	in.Notes.Opens = fmt.Sprintf("UDP %d and TCP 4240", to.TunnelPort)
	to.Details = kube.MustJSON(d)
	return nil
}

// chooseIPv6MaskSize sets the size of each node's IPv6 pod CIDR. It enlarges the default if the cluster's would otherwise
// hold more of them than Cilium's allocator accepts.
func chooseIPv6MaskSize(to *plan.Network, given int) error {
	for _, cidr := range to.In(plan.IPv6).CIDRs {
		to.NodeBits6 = cmp.Or(given, min(to.NodeBits6, cidr.Bits()+plan.MostBlockBits6))
		if to.NodeBits6 < 16 || to.NodeBits6 > 126 || to.NodeBits6-cidr.Bits() > plan.MostBlockBits6 {
			return fault.Usage("ipam.operator.clusterPoolIPv6MaskSize is %d; "+
				"set it between 16 and 126 and at most %d more than the length of %s, or leave it out",
				to.NodeBits6, plan.MostBlockBits6, cidr)
		}
	}
	return nil
}

// freePort returns the first UDP port, from Cilium's default up, that no node uses.
func freePort(in check.Input) int {
	taken := []int{in.Plan.From.TunnelPort}
	for _, facts := range in.Hosts {
		taken = append(taken, facts.UDPPorts...)
	}
	port := agents.DefaultTunnelPort
	for slices.Contains(taken, port) {
		port++
	}
	return port
}
