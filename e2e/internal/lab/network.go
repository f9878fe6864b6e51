package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// The lab's addresses. They exist only inside its namespaces, which have no way out.
const (
	PodCIDR        = "10.244.0.0/16"
	ServiceCIDR    = "10.96.0.0/16"
	DNSAddress     = "10.96.0.10"
	HubAddress     = "172.30.0.1"
	OutsideAddress = "172.30.0.250"

	apiServiceAddress = "10.96.0.1"
)

// twin returns the IPv6 address or range that goes with one of the lab's: 10.96.0.21 has fd00:96::21.
func twin(ipv4 string) string {
	octets := strings.Split(ipv4, ".")
	switch ipv4 {
	case PodCIDR:
		return "fd00:" + octets[1] + "::/56"
	case ServiceCIDR:
		return "fd00:" + octets[1] + "::/112"
	}
	return "fd00:" + octets[1] + "::" + octets[3]
}

func nodeAddress(number int) string { return fmt.Sprint("172.30.0.", 10+number) }

// gateway returns a host's next hop: the router's address for it, if there is a router.
func (l *Lab) gateway(viaRouter string) string {
	if l.Routed() {
		return viaRouter
	}
	return HubAddress
}

// A netns is a network namespace with no name. Only this process and its children keep it alive,
// so no crash can leave one behind.
type netns struct {
	file *os.File
	path string
}

// wrap returns a command line that runs argv in the namespace. nsenter execs, so the process is the program itself.
func (ns *netns) wrap(argv ...string) []string {
	return append([]string{"nsenter", "--net=" + ns.path, "--"}, argv...)
}

// dial takes a literal address: resolving a name would leave the thread that is in the namespace.
func (ns *netns) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = ns.do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (ns *netns) close() {
	if ns != nil {
		release(ns.file)
	}
}

// newHub makes the namespace that holds the bridge and the control plane.
func newHub(ctx context.Context, addresses []string) (*netns, error) {
	hub, err := newNetns()
	if err != nil {
		return nil, err
	}
	if err := run(command(ctx, hub.wrap(script("hub.sh", addresses...)...)...)); err != nil {
		hub.close()
		return nil, fmt.Errorf("make the hub: %w", err)
	}
	return hub, nil
}

// plug makes a host on the hub's bridge, in place of any earlier host of that name.
func (l *Lab) plug(ctx context.Context, name, address, gateway string) (*netns, error) {
	host, err := newNetns()
	if err != nil {
		return nil, err
	}
	args := []string{name, host.path, address, gateway}
	if l.options.DualStack {
		args = append(args, twin(address), twin(gateway))
	}
	if err := run(command(ctx, l.hub.wrap(script("plug.sh", args...)...)...)); err != nil {
		host.close()
		return nil, fmt.Errorf("plug %s into the hub: %w", name, err)
	}
	return host, nil
}

// DialOutside connects to a literal address from the host that is on the nodes' network but not in the cluster.
func (l *Lab) DialOutside(ctx context.Context, network, address string) (net.Conn, error) {
	return l.outside.dial(ctx, network, address)
}

// AdmitOutsideOnly has the outside host drop what comes to a TCP port from any address but these.
func (l *Lab) AdmitOutsideOnly(ctx context.Context, port int, addresses []string) error {
	rule := func(args ...string) error {
		return run(command(ctx, l.outside.wrap(append([]string{"iptables", "-A", "INPUT", "-p", "tcp", "--dport", fmt.Sprint(port)}, args...)...)...))
	}
	return errors.Join(rule("-s", strings.Join(addresses, ","), "-j", "ACCEPT"), rule("-j", "DROP"))
}
