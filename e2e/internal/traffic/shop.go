package traffic

import (
	_ "embed"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// Namespace holds the witness's pods and policies.
const Namespace = "shop"

const (
	// The addresses are fixed so that no flow but the DNS one depends on DNS.
	webAddress      = "10.96.0.21"
	catalogAddress  = "10.96.0.22"
	dbAddress       = "10.96.0.23"
	externalAddress = "203.0.113.22"
	balancerAddress = "198.51.100.22"

	nodePort = 30080
	hostPort = 18080
)

//go:embed shop.yaml.tmpl
var shopTemplate string

// A workload is a client if it has flows, and a server otherwise.
type workload struct {
	Name, Kind         string
	Replicas           int // 0 for the DaemonSet
	ClusterIPs         []string
	ExternalIP         string
	NodePort, HostPort int
	Flows              []string
}

func workloads(l *lab.Lab) []workload {
	buyer := slices.Concat(
		flows(l, wire.AllowIngress, webAddress, wire.Port),
		flows(l, wire.Held, webAddress, wire.Port),
		flows(l, wire.Stateful, dbAddress, wire.Port),
		flows(l, wire.Outside, lab.OutsideAddress, wire.Port),
		flows(l, wire.DNS, lab.DNSAddress, 53))
	catalog := workload{Name: "catalog", Kind: "Deployment", Replicas: 2, ClusterIPs: l.Families(catalogAddress), NodePort: nodePort}
	if l.Routed() {
		buyer, catalog.ExternalIP = append(buyer, flows(l, wire.ToFar, lab.FarAddress, wire.Port)...), externalAddress
	}
	stranger := slices.Concat(flows(l, wire.AllowOpen, catalogAddress, wire.Port), flows(l, wire.DenyIngress, webAddress, wire.Port))
	kiosk := slices.Concat(flows(l, wire.AllowEgress, webAddress, wire.Port), flows(l, wire.DenyEgress, catalogAddress, wire.Port))
	if l.ByKubeadm() {
		buyer = slices.Concat(buyer, flows(l, wire.Download, webAddress, wire.Port), flows(l, wire.Download, lab.OutsideAddress, wire.Port))
		stranger = slices.Concat(stranger, flows(l, wire.LocalBalancer, balancerAddress, wire.Port),
			flows(l, wire.Nearby, nearbyAddress, wire.Port), flows(l, wire.DenyOutside, lab.OutsideAddress, wire.Port))
		kiosk = slices.Concat(kiosk, flows(l, wire.CachedDNS, cacheAddress, 53), flows(l, wire.AllowListed, lab.OutsideAddress, wire.Port))
	}
	return []workload{
		{Name: "web", Kind: "Deployment", Replicas: 3, ClusterIPs: l.Families(webAddress)},
		catalog,
		{Name: "db", Kind: "StatefulSet", Replicas: 2, ClusterIPs: l.Families(dbAddress)},
		{Name: "edge", Kind: "DaemonSet", HostPort: hostPort},
		{Name: "buyer", Kind: "Deployment", Replicas: 3, Flows: buyer},
		{Name: "stranger", Kind: "Deployment", Replicas: 3, Flows: stranger},
		{Name: "kiosk", Kind: "Deployment", Replicas: 3, Flows: kiosk},
	}
}

// inFamilies returns the kind, and in a dual-stack lab its twin.
func inFamilies(l *lab.Lab, kind wire.Kind) []wire.Kind {
	return []wire.Kind{kind, kind.OverIPv6()}[:len(l.Families(lab.HubAddress))]
}

func kindsOf(l *lab.Lab) (all []wire.Kind) {
	kinds := wire.Kinds()
	if l.Routed() {
		kinds = append(kinds, wire.RoutedKinds()...)
	}
	if l.ByKubeadm() {
		kinds = append(kinds, wire.StockKinds()...)
	}
	for _, kind := range kinds {
		all = append(all, inFamilies(l, kind)...)
	}
	return all
}

// flows returns one for each family that the lab has.
func flows(l *lab.Lab, kind wire.Kind, address string, port uint16) (specs []string) {
	for i, twin := range l.Families(address) {
		specs = append(specs, fmt.Sprintf("%s=%s", inFamilies(l, kind)[i], netip.AddrPortFrom(netip.MustParseAddr(twin), port)))
	}
	return specs
}

// shopManifest takes the directory, as nodes see it, in which clients write their records.
func shopManifest(l *lab.Lab, records string) (string, error) {
	parsed, err := template.New("shop").Parse(shopTemplate)
	if err != nil {
		return "", err
	}
	var manifest strings.Builder
	err = parsed.Execute(&manifest, map[string]any{
		"Namespace": Namespace, "Image": lab.WitnessImage, "Port": wire.Port,
		"Records": records, "Youth": youth, "Workloads": workloads(l),
	})
	return manifest.String(), err
}
