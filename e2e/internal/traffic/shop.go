package traffic

import (
	_ "embed" // for the manifest
	"fmt"
	"strings"
	"text/template"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// Namespace holds the witness's pods and policies.
const Namespace = "shop"

const (
	// The addresses are fixed so that no flow but the DNS one depends on DNS.
	webAddress     = "10.96.0.21"
	catalogAddress = "10.96.0.22"
	dbAddress      = "10.96.0.23"

	nodePort = 30080
	hostPort = 18080
)

//go:embed shop.yaml.tmpl
var shopTemplate string

// A workload is a client if it has flows, and a server otherwise.
type workload struct {
	Name, Kind         string
	Replicas           int // 0 for the DaemonSet
	ClusterIP          string
	NodePort, HostPort int
	Flows              []string
}

func workloads() []workload {
	return []workload{
		{Name: "web", Kind: "Deployment", Replicas: 3, ClusterIP: webAddress},
		{Name: "catalog", Kind: "Deployment", Replicas: 2, ClusterIP: catalogAddress, NodePort: nodePort},
		{Name: "db", Kind: "StatefulSet", Replicas: 2, ClusterIP: dbAddress},
		{Name: "edge", Kind: "DaemonSet", HostPort: hostPort},
		{Name: "buyer", Kind: "Deployment", Replicas: 3, Flows: []string{
			flow(wire.AllowIngress, webAddress, wire.Port),
			flow(wire.Held, webAddress, wire.Port),
			flow(wire.Stateful, dbAddress, wire.Port),
			flow(wire.Outside, lab.OutsideAddress, wire.Port),
			flow(wire.DNS, lab.DNSAddress, 53),
		}},
		{Name: "stranger", Kind: "Deployment", Replicas: 3, Flows: []string{
			flow(wire.AllowOpen, catalogAddress, wire.Port),
			flow(wire.DenyIngress, webAddress, wire.Port),
		}},
		{Name: "kiosk", Kind: "Deployment", Replicas: 3, Flows: []string{
			flow(wire.AllowEgress, webAddress, wire.Port),
			flow(wire.DenyEgress, catalogAddress, wire.Port),
		}},
	}
}

func flow(kind wire.Kind, address string, port int) string {
	return fmt.Sprintf("%s=%s:%d", kind, address, port)
}

// shopManifest takes the directory, as nodes see it, in which clients write their records.
func shopManifest(records string) (string, error) {
	parsed, err := template.New("shop").Parse(shopTemplate)
	if err != nil {
		return "", err
	}
	var manifest strings.Builder
	err = parsed.Execute(&manifest, map[string]any{
		"Namespace": Namespace, "Image": lab.WitnessImage, "Port": wire.Port,
		"Records": records, "Youth": youth, "Workloads": workloads(),
	})
	return manifest.String(), err
}
