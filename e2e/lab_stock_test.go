//go:build lab

package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
)

// fromRegistry pushes Cilium's chart to a registry with a private CA, and returns the flags that fetch it from there.
func (r realLab) fromRegistry() []string {
	ca, err := r.StartRegistry(r.t.Context())
	must(r.t, err)
	const repository = "oci://" + lab.RegistryAddress + "/charts"
	directory := r.t.TempDir()
	r.runHelm("package", r.Kit.Chart, "--destination", directory)
	archives, err := filepath.Glob(filepath.Join(directory, "*.tgz"))
	must(r.t, err)
	r.runHelm("push", archives[0], repository, "--ca-file", ca)
	return []string{"--chart", repository + "/cilium", "--chart-ca-file", ca}
}

// migrateWithOneNodeBack runs start, a rollback of one node, its second move and cleanup. check is called after each.
func (r realLab) migrateWithOneNodeBack(check func()) {
	r.t.Helper()
	for _, command := range [][]string{
		r.start("--image", r.importOwnImage()), {"rollback", "--yes", "--node", "n1"}, {"resume"}, {"cleanup", "--yes"},
	} {
		r.succeeds(command...)
		r.expectNoLoss(command[0])
		eventually(r.t, "the hostPort on every node", r.witness.CheckHostPort)
		check()
	}
}

// TestLabMigratesKubeadm takes the cluster that the guides of kubeadm and Calico lead to, with no waiver.
func TestLabMigratesKubeadm(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.IPIP, Kubeadm: true})
	r.install = append(r.fromRegistry(), "--values", r.Kit.LeastValues, "--set", "k8sServiceHost=auto")
	expectScratchToldFromData(r)
	for _, node := range r.Nodes() {
		if carried, _ := strconv.Atoi(strings.TrimSpace(r.on(node, "cat", "/sys/class/net/tunl0/statistics/rx_packets"))); carried < 100 {
			t.Fatalf("IPIP has carried %d packets to %s", carried, node)
		}
	}
	r.migrateWithOneNodeBack(func() { eventually(t, "calls to stay in their zone", r.witness.CheckTopology) })
	r.expectNoLossAtAll("all that")
	expectPhrases(t, "kube-proxy's configuration", r.kubectl("--namespace=kube-system", "get", "configmap/kube-proxy", "--output=yaml"),
		"clusterCIDR: 10.245.0.0/16")

	t.Log("a node that joins with no CNI programs of its own serves a hostPort")
	node, err := r.Join(t.Context())
	must(t, err)
	r.kubectl("wait", "node/"+node, "--for=condition=Ready", "--timeout=4m")
	eventually(t, "the hostPort on every node", r.witness.CheckHostPort)
	r.expectNothingLeft()
}

func TestLabLeavesCanal(t *testing.T) {
	r := startLab(t, lab.Options{Mode: lab.Canal})
	r.migrateWithOneNodeBack(func() {})
	r.expectNoLossAtAll("all that")
	r.expectNothingLeft()
	r.expectNothingOf(regexp.MustCompile(`(?i)(flannel|canal)\S*`), regexp.MustCompile(`(?i)flannel|canal`))
}

// stockKernelObjects are a client and a stranger on each node, and servers that admit only the clients.
var stockKernelObjects = role("default", "client", "default") + role("default", "stranger", "default") + role("default", "server", "default") + `
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: default, name: server},
  spec: {podSelector: {matchLabels: {app: server}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]}}`

// patientProbes replaces calico-node's probes, which start a program that takes longer than their timeout under emulation.
const patientProbes = `[{"op": "remove", "path": "/spec/template/spec/containers/0/livenessProbe"},
  {"op": "replace", "path": "/spec/template/spec/containers/0/readinessProbe",
   "value": {"httpGet": {"host": "localhost", "port": 9099, "path": "/readiness"}, "periodSeconds": 2, "timeoutSeconds": 20}}]`

// TestStockKernel has a node on the distribution's kernel, with cgroup v2, real IPVS and a bridged VLAN. That is emulated, and too
// slow to judge by a lost SYN. Its name keeps it out of "make e2e".
func TestStockKernel(t *testing.T) {
	r, ctx := startQuietLab(t, lab.Options{Mode: lab.VXLAN, Nodes: 1}), t.Context()
	r.kubectl("--namespace=kube-system", "patch", "daemonset/calico-node", "--type=json", "--patch", patientProbes)
	r.kubectl("--namespace=kube-system", "set", "env", "daemonset/calico-node", "--containers=calico-node", "IP_AUTODETECTION_METHOD=kubernetes-internal-ip")
	for _, deployment := range []string{"coredns", "calico-kube-controllers"} {
		r.kubectl("--namespace=kube-system", "patch", "deployment/"+deployment, "--patch", `{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "n1"}}}}}`)
	}
	vm, err := r.JoinVM(ctx)
	must(t, err)
	r.install = append(r.install, "--timeout=20m", "--set", `operator.nodeSelector.kubernetes\.io/hostname=n1`)
	must(t, r.Apply(ctx, stockKernelObjects))
	expectPhrases(t, "the node", r.on(vm, "bash", "-c", "stat --file-system --format=%T /sys/fs/cgroup; cat /proc/net/ip_vs"), "cgroup2fs", "IP Virtual Server")

	r.expectPolicyHolds("before")
	r.launch(r.start("--stop-after", "1")...).expect(0, "[clear-tunnel-marks]", "[own-cni-dirs]")
	r.expectPolicyHolds("half-way")
	r.succeeds("resume", "--timeout=20m")
	r.expectPolicyHolds("after the walk")
	r.succeeds("cleanup", "--yes", "--timeout=20m")
	r.expectStatus("complete", "migrated", "migrated")
	r.expectPolicyHolds("after cleanup")
	r.expectNothingLeft()

	t.Log("without the rule of unmark-ipvs, a stranger gets in through the NodePort")
	r.on(vm, "bash", "-c", "iptables-save -t mangle | grep -v cilium-ipvs | iptables-restore")
	becomes(t, "the nodes whose stranger gets in", r.Nodes(), func(ctx context.Context) ([]string, error) {
		return r.answered(ctx, "stranger", "tcp/"+r.Address(vm)+":30081")
	})
}

// expectPolicyHolds has each client and stranger call each server, by its own address and through a Service of its own.
// The strangers try its NodePort too.
func (r realLab) expectPolicyHolds(when string) {
	r.t.Helper()
	ctx := r.t.Context()
	must(r.t, lab.Await(ctx, "the pods", 20*time.Minute, func(ctx context.Context) error { return r.AwaitWorkloads(ctx, "") }))
	must(r.t, r.AskOverVLAN())
	var targets, nodePorts []string
	for i, node := range r.Nodes() {
		pod := strings.Fields(r.kubectl("get", "pods", "--selector=app=server", "--field-selector=spec.nodeName="+node,
			"--output=jsonpath={.items[0].metadata.name} {.items[0].status.podIP}"))
		service := fmt.Sprint("10.96.0.", 30+i)
		r.kubectl("label", "--overwrite", "pod/"+pod[0], "node="+node)
		must(r.t, r.Apply(ctx, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: default, name: %s},
  spec: {type: NodePort, clusterIP: %s, selector: {node: %[1]s}, ports: [{port: 8080, nodePort: %[3]d}]}}`, node, service, 30080+i)))
		nodePorts = append(nodePorts, fmt.Sprint("tcp/", r.Address(node), ":", 30080+i))
		targets = append(targets, "tcp/"+pod[1]+":8080", "tcp/"+service+":8080")
	}
	for _, target := range targets {
		r.expectAnswers(target+" "+when, target, r.Nodes())
	}
	for _, stranger := range strings.Fields(r.kubectl("get", "pods", "--selector=app=stranger", "--output=name")) {
		same(r.t, "what "+stranger+" reaches "+when, "", r.kubectl(append([]string{"exec", stranger, "--", "witness", "try"}, slices.Concat(targets, nodePorts)...)...))
	}
	r.t.Logf("%s: %d allowed calls passed, and %d forbidden ones did not", when, len(targets)*len(r.Nodes()), (len(targets)+len(nodePorts))*len(r.Nodes()))
}
