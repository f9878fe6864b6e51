//go:build lab

package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
)

// helm runs the helm command on Cilium's release.
func (r realLab) helm(verb string, args ...string) {
	r.t.Helper()
	r.runHelm(append([]string{verb, "cilium", "--namespace=kube-system"}, args...)...)
}

func (r realLab) runHelm(args ...string) {
	r.t.Helper()
	program := filepath.Join(filepath.Dir(binary), "helm")
	if _, err := os.Stat(program); err != nil {
		must(r.t, goBuild(program, "helm.sh/helm/v4/cmd/helm"))
	}
	r.prepare(program, args...).run().expect(0)
}

// answered returns the nodes whose pod of the role gets an answer from the target.
func (r realLab) answered(ctx context.Context, role, target string) (nodes []string, err error) {
	for _, node := range r.Nodes() {
		pod, err := r.Kubectl(ctx, "get", "pods", "--selector=app="+role, "--field-selector=spec.nodeName="+node, "--output=name")
		if err != nil {
			return nil, err
		}
		if out, err := r.Kubectl(ctx, "exec", strings.TrimSpace(pod), "--", "witness", "try", target); err != nil {
			return nil, err
		} else if strings.Contains(out, target) {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

func (r realLab) expectAnswers(what, target string, from []string) {
	r.t.Helper()
	becomes(r.t, "the nodes whose client reaches "+what, from, func(ctx context.Context) ([]string, error) { return r.answered(ctx, "client", target) })
}

// localBalancer is a LoadBalancer Service whose only pod is on n1.
var localBalancer = fmt.Sprintf(`
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: default, name: front}, spec: {selector: {matchLabels: {app: front}}, template: {metadata: {labels: {app: front}},
  spec: {nodeSelector: {kubernetes.io/hostname: n1}, terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q, command: [witness, listen, "8080"]}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: default, name: front},
  spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: front}, ports: [{port: 8080}]}}`, lab.WitnessImage)

const denyOutside = `{apiVersion: crd.projectcalico.org/v1, kind: NetworkPolicy, metadata: {namespace: default, name: default.no-outside}, spec: {order: 1, selector: "app == 'client'",
  types: [Egress], egress: [{action: Deny, protocol: TCP, destination: {nets: [` + lab.OutsideAddress + `/32], ports: [9090]}}, {action: Allow}]}}`

// wideAllow needs about 18,000 entries in a client's policy map, which by default holds 16,384.
func wideAllow() string {
	var ranges, ports []string
	for i := range 450 {
		ranges = append(ranges, fmt.Sprintf("198.18.%d.%d/32", i/100, i%100*2))
	}
	for i := range 40 {
		ports = append(ports, fmt.Sprintf(`{port: "%d", protocol: TCP}`, 8080+i*2))
	}
	return fmt.Sprintf(`{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {namespace: default, name: wide}, spec: {endpointSelector: {matchLabels: {app: client}},
  egress: [{toCIDR: [%s/32, %s], toPorts: [{ports: [%s]}]}]}}`, lab.OutsideAddress, strings.Join(ranges, ", "), strings.Join(ports, ", "))
}

// TestLabKeepsUsersChanges has people edit policies and upgrade Cilium in the phase migrated, and use the cluster after cleanup.
func TestLabKeepsUsersChanges(t *testing.T) {
	r, ctx := startQuietLab(t, lab.Options{Mode: lab.VXLAN, Nodes: 2, ProxyCIDR: "10.244.0.0/15"}), t.Context()
	open, guarded, balancer := "tcp/"+lab.OutsideAddress+":8080", "tcp/"+lab.OutsideAddress+":9090", "tcp/198.51.100.7:8080"
	_, err := r.StartOutside("listen", r.Kit.Programs["witness"], "listen", "8080", "9090")
	must(t, err)
	must(t, r.Apply(ctx, role("default", "client", "default")+localBalancer))
	r.kubectl("patch", "service/front", "--subresource=status", "--type=merge", `--patch={"status": {"loadBalancer": {"ingress": [{"ip": "198.51.100.7"}]}}}`)
	must(t, r.AwaitWorkloads(ctx, ""))
	r.expectAnswers("the balancer on Calico", balancer, r.Nodes())

	// The lab's kube-proxy has the clusterCIDR that the check asks for, and the API does not show it.
	r.succeeds(r.start("--waive", "local-load-balancers", "--stop-after", "1")...)
	reachesBalancer := func(t *testing.T) { r.in(t).expectAnswers("the balancer", balancer, r.Nodes()) }
	t.Run("pods reach a Local balancer half-way", reachesBalancer)
	r.succeeds("resume")
	t.Run("the agents do not have the node's sysctl files applied again", func(t *testing.T) {
		if log := r.in(t).kubectl("--namespace=kube-system", "logs", "--selector=k8s-app=cilium", "--container=apply-sysctl-overwrites"); strings.Count(log, "nothing to do") != 2 {
			t.Errorf("the init containers said:\n%s", log)
		}
	})
	t.Run("a Deny is refused, or enforced", func(t *testing.T) {
		r, file := r.in(t), writeFile(t, "deny.yaml", denyOutside)
		if err := r.Apply(ctx, denyOutside); err == nil || !strings.Contains(err.Error(), "migrate apply-policy -f FILE") {
			t.Fatalf("kubectl apply gave %v", err)
		}
		r.succeeds("apply-policy", "-f", file)
		r.expectAnswers("the denied port", guarded, nil)
		r.expectAnswers("another port", open, r.Nodes())
		r.succeeds("delete-policy", "-f", file)
		r.expectAnswers("the port that is no longer denied", guarded, r.Nodes())
	})

	r.helm("upgrade", r.Kit.Chart, "--reuse-values", "--set", "bpf.policyMapMax=32768,rollOutCiliumPods=true")
	r.kubectl("--namespace=kube-system", "patch", "configmap/cilium-config", "--type=merge", `--patch={"data": {"cni-log-file": "/var/run/cilium/cilium-cni-mine.log"}}`)
	printed := r.succeeds("cleanup", "--yes").stdout.String()
	t.Run("pods reach a Local balancer after cleanup", reachesBalancer)
	t.Run("the upgrade's value is in force", func(t *testing.T) {
		r := r.in(t)
		must(t, r.Apply(ctx, wideAllow()))
		r.expectAnswers("a port that the wide policy leaves out", guarded, nil)
		r.expectAnswers("a port that it allows", open, r.Nodes())
		r.kubectl("delete", "ciliumnetworkpolicy/wide")
		if !strings.Contains(printed, "policyMapMax: 32768") || !strings.Contains(printed, "cilium-cni-mine.log") {
			t.Errorf("cleanup printed:\n%s", printed)
		}
	})

	t.Log("the printed values alone rebuild Cilium, and a first hostPort works, also on a node that came without portmap")
	r.helm("uninstall", "--wait")
	r.kubectl("--namespace=kube-system", "delete", "configmaps", "--selector=app.kubernetes.io/part-of=cilium")
	r.helm("install", r.Kit.Chart, "--values", writeFile(t, "values.yaml", printed))
	node, err := r.Join(ctx)
	must(t, err)
	r.kubectl("wait", "node/"+node, "--for=condition=Ready", "--timeout=4m")
	must(t, r.Apply(ctx, strings.Replace(role("default", "door", "default"), "containerPort: 8080", "containerPort: 8080, hostPort: 18081", 1)))
	for _, node := range r.Nodes() {
		eventually(t, "the hostPort of "+node, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			conn, err := r.DialOutside(ctx, "tcp", net.JoinHostPort(r.Address(node), "18081"))
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}

// in returns the lab for use in a subtest.
func (r realLab) in(t testing.TB) realLab {
	r.t = t
	return r
}
