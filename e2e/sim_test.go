package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/picture"
	"example.com/cni-migrate/e2e/internal/proxy"
	"example.com/cni-migrate/e2e/internal/sim"
)

var controlPlanePrograms = sync.OnceValues(func() (lab.Binaries, error) {
	return lab.Programs(context.Background(), os.Stderr, "etcd", "kubernetes")
})

// simulated is a simulated cluster with the product pointed at it through a proxy.
type simulated struct {
	product
	*sim.Cluster
	proxy      *proxy.Proxy
	kubeconfig string
}

// simulate starts a cluster whose invariants are checked until the test ends.
func simulate(t testing.TB, nodes int) simulated {
	t.Helper()
	return simulateOn(t, nodes, sim.Manifests())
}

func simulateOn(t testing.TB, nodes int, installer sim.Installer) simulated {
	t.Helper()
	programs, err := controlPlanePrograms()
	must(t, err)
	cluster, err := sim.Start(t.Context(), programs, nodes, installer)
	must(t, err)
	return pointAt(t, cluster)
}

func pointAt(t testing.TB, cluster *sim.Cluster) simulated {
	s := simulated{Cluster: cluster}
	t.Cleanup(func() {
		for _, violation := range cluster.Violations() {
			t.Errorf("migrate %s", violation)
		}
		must(t, cluster.Close())
	})
	var err error
	s.proxy, err = proxy.Start(cluster.Config, cluster.Observe)
	must(t, err)
	t.Cleanup(func() {
		s.proxy.CloseClientConnections()
		s.proxy.Close()
	})
	s.kubeconfig = writeKubeconfig(t, &clientcmdapi.Cluster{Server: s.proxy.URL}, &clientcmdapi.AuthInfo{})
	s.product = localProduct(t, s.kubeconfig)
	s.install = []string{"--chart", cluster.Chart}
	return s
}

func localProduct(t testing.TB, kubeconfig string) product {
	return product{t: t, home: t.TempDir(), command: func(ctx context.Context, program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
		return cmd
	}}
}

func writeKubeconfig(t testing.TB, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"sim": cluster}, AuthInfos: map[string]*clientcmdapi.AuthInfo{"sim": user},
		Contexts: map[string]*clientcmdapi.Context{"sim": {Cluster: "sim", AuthInfo: "sim"}}, CurrentContext: "sim",
	}, path))
	return path
}

// world is all that there is to a simulated cluster.
type world struct {
	Objects picture.Picture
	Hosts   map[string]sim.Host
}

func (s simulated) look(ctx context.Context) (world, error) {
	objects, err := picture.Take(ctx, s.Config)
	return world{objects, s.Hosts()}, err
}

// world returns the cluster once it has come to rest.
func (s simulated) world() (last world) {
	s.t.Helper()
	must(s.t, s.AwaitWorkloads(s.t.Context()))
	eventually(s.t, "the cluster to rest", func(ctx context.Context) error {
		now, err := s.look(ctx)
		if previous := last; err == nil {
			if last = now; fmt.Sprint(previous) != fmt.Sprint(now) {
				return fmt.Errorf("it still changes")
			}
		}
		return err
	})
	return last
}

func (s simulated) becomes(what string, want world) {
	s.t.Helper()
	becomes(s.t, what, want, s.look)
}

// apply adds objects, and waits for their pods.
func (s simulated) apply(manifest string) {
	s.t.Helper()
	must(s.t, s.Apply(s.t.Context(), manifest))
	must(s.t, s.AwaitWorkloads(s.t.Context()))
}

func (s simulated) pods(selector string) []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods("").List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	must(s.t, err)
	return list.Items
}

// awaitPod returns a running pod with the label app=NAME.
func (s simulated) awaitPod(app string) (pod corev1.Pod) {
	s.t.Helper()
	eventually(s.t, "a pod of "+app, func(context.Context) error {
		for _, pod = range s.pods("app=" + app) {
			if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				return nil
			}
		}
		return fmt.Errorf("none runs")
	})
	return pod
}

// expectNoPodIn fails if a pod that has not ended holds an address of the network.
func (s simulated) expectNoPodIn(network string) {
	s.t.Helper()
	for _, pod := range s.pods("") {
		if strings.HasPrefix(pod.Status.PodIP, network) && pod.Status.Phase == corev1.PodRunning {
			s.t.Fatalf("pod %s still has %s", pod.Name, pod.Status.PodIP)
		}
	}
}

func (s simulated) patchNode(name, patch string) {
	s.t.Helper()
	_, err := s.Client.CoreV1().Nodes().Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(s.t, err)
}

// expireLease spares the next command the wait for a killed one's Lease.
func (s simulated) expireLease() {
	_, _ = s.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(s.t.Context(), "cni-migrate", types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": ""}}`), metav1.PatchOptions{}) // it may have died before it had one
}

// holdAt stops the command at the first request that matches. release lets it go on.
func (s simulated) holdAt(matches func(proxy.Request) bool) (reached <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	var first sync.Once
	s.proxy.Judge(func(request proxy.Request) proxy.Verdict {
		if matches(request) {
			first.Do(func() {
				close(arrived)
				select {
				case <-released:
				case <-s.t.Context().Done():
				}
			})
		}
		return proxy.Verdict{}
	})
	return arrived, func() { close(released) }
}

// nodeEnters matches the write that puts a node in a state.
func nodeEnters(node, state string) func(proxy.Request) bool {
	return func(r proxy.Request) bool {
		return r.Resource == "nodes" && r.Name == node && strings.Contains(string(r.Body), `"cni-migrate/state":"`+state+`"`)
	}
}

func (r *process) reaches(point <-chan struct{}) *process {
	r.t.Helper()
	select {
	case <-point:
	case <-r.ended:
		r.t.Fatal("the command ended before the point that it was to be held at")
	}
	return r
}

// workload is the manifest of a controller whose pods have the label app=NAME. podSpec holds more fields, each with a comma after it.
func workload(kind, name string, replicas int, podSpec string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: %s
metadata: {name: %s, namespace: default}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {%[4]s containers: [{name: main, image: sim.test/main}]}
`, kind, name, replicas, podSpec)
}

func budget(name, rule string) string {
	return fmt.Sprintf("\n---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: default}, spec: {%s, selector: {matchLabels: {app: %[1]s}}}}\n", name, rule)
}

func on(node string) string { return "nodeSelector: {kubernetes.io/hostname: " + node + "}," }
