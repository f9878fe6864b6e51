package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
)

// What lies behind the router, and what Calico announces to it besides the pods.
const (
	FarAddress   = "172.31.0.2"
	ExternalCIDR = "203.0.113.0/24"
	BalancerCIDR = "198.51.100.0/25"

	routerAddress = "172.30.0.200"
	// routedNodes is how many nodes the router has a session for.
	routedNodes = 4
	// BGPPassword guards the session of the second node. It guards nothing outside the lab.
	BGPPassword = "lab-only-word"
)

// session is one node's peering. Each has an address and an AS number of its own, at both ends.
type session struct {
	Node, Address, Peer, Password string
	AS, PeerAS                    int
}

func sessionOf(number int) session {
	s := session{Node: fmt.Sprint("n", number), Address: nodeAddress(number), AS: 65000 + number,
		Peer: fmt.Sprint("172.30.0.", 200+number), PeerAS: 65100 + number}
	if number == 2 {
		s.Password = BGPPassword
	}
	return s
}

// Families returns an address or a range of the lab's as it is, and in a dual-stack lab its IPv6 twin too.
func (l *Lab) Families(ipv4 string) []string {
	if l.options.DualStack {
		return []string{ipv4, twin(ipv4)}
	}
	return []string{ipv4}
}

// Routed reports whether the lab has a router.
func (l *Lab) Routed() bool { return l.options.Mode == Router }

// fill executes one of the manifests as a template over the sessions.
func (l *Lab) fill(name string, ipv6 bool) (string, error) {
	var sessions []session
	for number := 1; number <= routedNodes; number++ {
		sessions = append(sessions, sessionOf(number))
	}
	parsed, err := template.New(name).Funcs(template.FuncMap{
		"families": l.Families, "in": func(ipv4 string) string {
			if ipv6 {
				return twin(ipv4)
			}
			return ipv4
		},
	}).Parse(asset("manifests/" + name))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = parsed.Execute(&text, struct {
		Sessions                                        []session
		Nodes                                           int
		Router, ServiceCIDR, ExternalCIDR, BalancerCIDR string
	}{sessions, l.options.Nodes, routerAddress, ServiceCIDR, ExternalCIDR, BalancerCIDR})
	return text.String(), err
}

// startRouter runs BIRD in a namespace between the hub and a far host. Every host on the hub sends it what is not local.
func (l *Lab) startRouter(ctx context.Context) (err error) {
	if l.router, err = l.plug(ctx, "router", routerAddress, HubAddress); err != nil {
		return err
	}
	if l.far, err = newNetns(); err != nil {
		return err
	}
	for i, gateway := range l.Families(routerAddress) {
		args := []string{l.far.path, l.Families(FarAddress)[i], l.Families("172.31.0.1")[i]}
		for number := 1; number <= routedNodes; number++ {
			s := sessionOf(number)
			args = append(args, l.Families(s.Peer)[i], l.Families(s.Address)[i])
		}
		if err := run(command(ctx, l.router.wrap(script("router.sh", args...)...)...)); err != nil {
			return fmt.Errorf("set the router up: %w", err)
		}
		if err := run(command(ctx, l.hub.wrap("ip", "route", "add", "default", "via", gateway)...)); err != nil {
			return err
		}
		config, err := l.fill("bird.conf.tmpl", i == 1)
		if err != nil {
			return err
		}
		program := []string{"bird", "bird6"}[i]
		stem := filepath.Join(l.Dir, program)
		if err := os.WriteFile(stem+".conf", []byte(config), 0o644); err != nil {
			return err
		}
		if _, err := l.spawn(stem+".log", l.router.wrap(findProgram(program), "-f", "-c", stem+".conf", "-s", stem+".ctl")); err != nil {
			return err
		}
	}
	return nil
}

// peerWithRouter gives Calico the other end of each session.
func (l *Lab) peerWithRouter(ctx context.Context) error {
	for i := range l.options.Nodes {
		s := sessionOf(i + 1)
		if _, err := l.Kubectl(ctx, "annotate", "node", s.Node, fmt.Sprint("projectcalico.org/ASNumber=", s.AS)); err != nil {
			return err
		}
	}
	objects, err := l.fill("bgp.yaml.tmpl", false)
	if err != nil {
		return err
	}
	return l.Apply(ctx, objects)
}

// RouterTable returns what the router has learned, sorted, as "PREFIX via NODE" with any communities after it.
func (l *Lab) RouterTable(ctx context.Context) ([]string, error) {
	var routes []string
	for _, program := range []string{"bird", "bird6"}[:len(l.Families(routerAddress))] {
		out, err := output(command(ctx, findProgram("birdc"), "-s", filepath.Join(l.Dir, program+".ctl"), "show", "route", "all"))
		if err != nil {
			return nil, err
		}
		var prefix string
		for line := range strings.Lines(out) {
			if communities, found := strings.CutPrefix(line, "\tBGP.community:"); found {
				routes[len(routes)-1] += strings.TrimRight(communities, " \n")
			} else if before, after, found := strings.Cut(line, " ["); found && !strings.HasPrefix(line, "\t") {
				if !strings.HasPrefix(before, " ") {
					prefix = strings.Fields(before)[0]
				}
				routes = append(routes, prefix+" via "+strings.Fields(after)[0])
			}
		}
	}
	slices.Sort(routes)
	return routes, nil
}

// StartFar runs a program on the host behind the router, as StartOutside does on the one beside the nodes.
func (l *Lab) StartFar(name string, argv ...string) (*Daemon, error) {
	return l.spawn(filepath.Join(l.Dir, name+".log"), l.far.wrap(argv...))
}
