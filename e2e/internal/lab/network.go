package lab

import (
	"context"
	"fmt"
	"net"
	"os"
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
func newHub(ctx context.Context) (*netns, error) {
	hub, err := newNetns()
	if err != nil {
		return nil, err
	}
	if err := run(command(ctx, hub.wrap(script("hub.sh", HubAddress)...)...)); err != nil {
		hub.close()
		return nil, fmt.Errorf("make the hub: %w", err)
	}
	return hub, nil
}

// plug makes a host on the hub's bridge, in place of any earlier host of that name.
func (l *Lab) plug(ctx context.Context, name, address string) (*netns, error) {
	host, err := newNetns()
	if err != nil {
		return nil, err
	}
	if err := run(command(ctx, l.hub.wrap(script("plug.sh", name, host.path, address, HubAddress)...)...)); err != nil {
		host.close()
		return nil, fmt.Errorf("plug %s into the hub: %w", name, err)
	}
	return host, nil
}

// DialOutside connects to a literal address from the host that is on the nodes' network but not in the cluster.
func (l *Lab) DialOutside(ctx context.Context, network, address string) (net.Conn, error) {
	return l.outside.dial(ctx, network, address)
}
