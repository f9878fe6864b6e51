//go:build lab

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// echoServers may send nothing of their own accord, and their clients may receive nothing. So a connection lasts only
// while the plugin knows that it is open.
const echoServers = `{apiVersion: v1, kind: Namespace, metadata: {name: held}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: held, name: holder}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: kube-node-lease, name: holder},
  rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: kube-node-lease, name: holder},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holder}, subjects: [{kind: ServiceAccount, namespace: held, name: holder}]}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: held, name: echo}, spec: {podSelector: {matchLabels: {app: echo}},
  policyTypes: [Ingress, Egress], ingress: [{ports: [{port: 7000}, {port: 7001}, {port: 7000, protocol: UDP}]}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: held, name: holder}, spec: {podSelector: {matchLabels: {app: holder}},
  policyTypes: [Ingress]}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: held, name: echo}, spec: {selector: {matchLabels: {app: echo}}, template: {
  metadata: {labels: {app: echo}}, spec: {serviceAccountName: holder, terminationGracePeriodSeconds: 1, containers: [{name: main,
    image: ` + lab.WitnessImage + `, command: [witness, echo], resources: {requests: {cpu: 50m}},
    env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}], ports: [{containerPort: 7000, hostPort: 17000}]}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: held, name: cluster}, spec: {type: NodePort, selector: {app: echo}, ipFamilyPolicy: PreferDualStack,
  ports: [{name: tcp, port: 7000, nodePort: 30700}, {name: push, port: 7001, nodePort: 30701}, {name: udp, port: 7000, protocol: UDP, nodePort: 30700}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: held, name: local}, spec: {type: NodePort, selector: {app: echo}, ipFamilyPolicy: PreferDualStack,
  externalTrafficPolicy: Local, ports: [{name: tcp, port: 7000, nodePort: 30702}, {name: push, port: 7001, nodePort: 30703}]}}`

// holders are the clients of connections that are opened once.
type holders struct {
	realLab
	directory string
	// last holds each client's connections as expectOpen last saw them.
	last map[string][]wire.Connection
	// mayBreak, if set, matches the kinds that are only counted if they break.
	mayBreak *regexp.Regexp
}

func (r realLab) newHolders() *holders {
	h := &holders{r, filepath.Join(r.Dir, "held"), map[string][]wire.Connection{}, nil}
	must(r.t, os.Mkdir(h.directory, 0o777))
	must(r.t, r.Apply(r.t.Context(), echoServers))
	must(r.t, r.AwaitWorkloads(r.t.Context(), "held"))
	// A held connection is tried only once, and kube-proxy learns of a Ready pod some time later.
	for _, node := range r.Nodes() {
		for _, address := range r.Families(r.Address(node)) {
			r.awaitBackends(net.JoinHostPort(address, "30702"), node)
			r.awaitBackends(net.JoinHostPort(address, "30700"), r.Nodes()...)
		}
	}
	return h
}

// awaitBackends waits until the echo server of each of the nodes has answered at a NodePort.
func (r realLab) awaitBackends(nodePort string, nodes ...string) {
	r.t.Helper()
	missing := sets.New(nodes...)
	must(r.t, lab.Await(r.t.Context(), "the backends of "+nodePort, time.Minute, func(ctx context.Context) error {
		conn, err := r.DialOutside(ctx, "tcp", nodePort)
		if err != nil {
			return err
		}
		var node string
		deadline, _ := ctx.Deadline()
		err = conn.SetDeadline(deadline)
		_, readErr := fmt.Fscan(conn, &node)
		if err := errors.Join(err, readErr, conn.Close()); err != nil || missing.Delete(node).Len() == 0 {
			return err
		}
		return fmt.Errorf("no answer has come from %v", sets.List(missing))
	}))
}

// targets gives each address of a list the same port.
func targets(name, kind string, count int, addresses []string, port int) (all []string) {
	for _, address := range addresses {
		family := map[bool]string{true: " over IPv6"}[strings.Contains(address, ":")]
		all = append(all, fmt.Sprintf("%s%s=%s/%d/%s", name, family, kind, count, net.JoinHostPort(address, fmt.Sprint(port))))
	}
	return all
}

// startPod runs a client on the node, or with "host" in its name on the node's own network.
func (h *holders) startPod(name, node string, held []string) {
	command, err := json.Marshal(append([]string{"witness", "hold", "/held/" + name}, held...))
	must(h.t, err)
	h.last[name] = nil
	must(h.t, h.Apply(h.t.Context(), fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: held, name: %s, labels: {app: holder}},
  spec: {nodeName: %s, hostNetwork: %t, serviceAccountName: holder, terminationGracePeriodSeconds: 1,
    volumes: [{name: held, hostPath: {path: %q}}], containers: [{name: main, image: %s, command: %s,
      resources: {requests: {cpu: 50m}}, volumeMounts: [{name: held, mountPath: /held}]}]}}`,
		name, node, strings.Contains(name, "host"), h.NodePath(h.directory), lab.WitnessImage, command)))
}

func (h *holders) addresses(args ...string) []string {
	return strings.Fields(h.kubectl(append([]string{"--namespace=held", "get"}, args...)...))
}

func (h *holders) servers() []string {
	return h.addresses("pods", "--selector=app=echo", "--output=jsonpath={.items[*].status.podIPs[*].ip}")
}

func (h *holders) service() []string {
	return h.addresses("service", "cluster", "--output=jsonpath={.spec.clusterIPs[*]}")
}

// holdEveryKind opens connections of each kind from a pod of each node, from a node, and from outside.
func (r realLab) holdEveryKind() *holders {
	h := r.newHolders()
	_, err := r.StartOutside("echo", r.Kit.Programs["witness"], "echo")
	must(r.t, err)
	var nodes []string
	for _, node := range r.Nodes() {
		nodes = append(nodes, r.Families(r.Address(node))...)
	}
	servers, service := h.servers(), h.service()
	inside := slices.Concat(
		targets("to a pod", "tcp", 1, servers, wire.EchoPort), targets("UDP to a pod", "udp", 1, servers, wire.EchoPort),
		targets("pushed by a pod", "push", 1, servers, wire.PushPort),
		targets("to a Service", "tcp", 4, service, wire.EchoPort), targets("UDP to a Service", "udp", 3, service, wire.EchoPort),
		targets("pushed by a Service", "push", 4, service, wire.PushPort))
	for _, node := range r.Nodes() {
		others := slices.DeleteFunc(slices.Clone(nodes), func(address string) bool { return slices.Contains(r.Families(r.Address(node)), address) })
		h.startPod("pod-on-"+node, node, slices.Concat(inside,
			targets("to the outside", "tcp", 1, r.Families(lab.OutsideAddress), wire.EchoPort),
			targets("pushed by the outside", "push", 1, r.Families(lab.OutsideAddress), wire.PushPort),
			targets("UDP to the outside", "udp", 1, r.Families(lab.OutsideAddress), wire.EchoPort),
			targets("from a pod to a NodePort", "tcp", 2, nodes, 30700), targets("from a pod to a hostPort", "tcp", 1, others, 17000),
			targets("a watch on the API server", "watch", 1, []string{"10.96.0.1"}, 443)))
	}
	h.startPod("host-n2", "n2", inside)
	outside := slices.Concat(targets("hostPort", "tcp", 1, nodes, 17000),
		targets("NodePort, Local", "tcp", 1, nodes, 30702), targets("pushed by a NodePort, Local", "push", 1, nodes, 30703),
		targets("UDP to a NodePort", "udp", 2, nodes, 30700), targets("pushed by a NodePort, Cluster", "push", 3, nodes, 30701))
	const enoughForBothBackends = 10
	for _, node := range r.Nodes() {
		outside = append(outside, targets("NodePort, Cluster, through "+node, "tcp", enoughForBothBackends, r.Families(r.Address(node)), 30700)...)
	}
	h.last["outside"] = nil
	_, err = r.StartOutside("hold", append([]string{r.Kit.Programs["witness"], "hold", filepath.Join(h.directory, "outside")}, outside...)...)
	must(r.t, err)
	h.expectOpen("the start")

	local := map[bool]bool{}
	for _, connection := range h.last["outside"] {
		if _, through, found := strings.Cut(connection.Name, "through "); found {
			local[strings.HasPrefix(through, connection.Node)] = true
		}
	}
	same(r.t, "whether NodePorts have local and remote backends", map[bool]bool{true: true, false: true}, local)
	return h
}

// expectOpen waits until every connection has carried another message, and fails if one has broken.
func (h *holders) expectOpen(after string) {
	h.t.Helper()
	var now map[string][]wire.Connection
	must(h.t, lab.Await(h.t.Context(), "the held clients", time.Minute, func(context.Context) (err error) {
		now, err = h.read()
		return err
	}))
	h.last = now
	var broken []string
	must(h.t, lab.Await(h.t.Context(), "every held connection to carry a message", time.Minute, func(context.Context) (err error) {
		now, err = h.read()
		broken = nil
		for client, connections := range now {
			for i, c := range connections {
				if c.Broken != "" {
					broken = append(broken, fmt.Sprintf("%s: %s (%s) broke %s", client, c.Name, c.Node, c.Broken))
				} else if c.Exchanges < h.last[client][i].Exchanges+2 {
					err = errors.Join(err, fmt.Errorf("%s: %s is silent", client, c.Name))
				}
			}
		}
		return err
	}))
	count, slowest := 0, wire.Connection{}
	for _, c := range slices.Concat(slices.Collect(maps.Values(now))...) {
		if count++; c.Slowest > slowest.Slowest {
			slowest = c
		}
	}
	h.t.Logf("after %s, %d of %d held connections are open; the slowest answer took %s (%s)", after, count-len(broken), count, slowest.Slowest, slowest.Name)
	if slices.Sort(broken); h.mayBreak != nil {
		h.t.Log(strings.Join(broken, "\n"))
		broken = slices.DeleteFunc(broken, h.mayBreak.MatchString)
	}
	if len(broken) > 0 {
		h.t.Errorf("after %s:\n%s", after, strings.Join(broken[:min(len(broken), 80)], "\n"))
	}
}

func (h *holders) read() (map[string][]wire.Connection, error) {
	all := map[string][]wire.Connection{}
	for client := range h.last {
		var connections []wire.Connection
		data, err := os.ReadFile(filepath.Join(h.directory, client))
		if err := errors.Join(err, json.Unmarshal(data, &connections)); err != nil {
			return nil, err
		}
		all[client] = connections
	}
	return all, nil
}
