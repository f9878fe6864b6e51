package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/sim"
)

var calicoManifests = flag.String("calico-manifests", "", "also migrate from each of Calico's manifests that this absolute `pattern` matches")

// kubeProxy is a DaemonSet whose container has the arguments.
func kubeProxy(args string) string {
	return `
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: kube-proxy}, spec: {selector: {matchLabels: {k8s-app: kube-proxy}},
  template: {metadata: {labels: {k8s-app: kube-proxy}}, spec: {hostNetwork: true, tolerations: [{operator: Exists}],
    containers: [{name: kube-proxy, image: sim.test/kube-proxy, args: [` + args + `]}]}}}}`
}

const kubeProxyConfig = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-proxy},
  data: {config.conf: "# Ours.\nclusterCIDR: 10.244.0.0/16\nmode: ipvs\n"}}`

// simulateStock has all that gives a run a step which others lack.
func simulateStock(t testing.TB, nodes int) simulated {
	s := simulateOn(t, nodes, sim.Canal())
	s.apply(kubeProxyConfig + kubeProxy("--config=/config.conf"))
	newer := t.TempDir()
	must(t, os.CopyFS(newer, os.DirFS(s.Chart)))
	metadata, err := os.ReadFile(filepath.Join(newer, "Chart.yaml"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(newer, "Chart.yaml"), []byte(strings.ReplaceAll(string(metadata), "1.20.5", "1.21.0")), 0o600))
	s.install = []string{"--chart", newer}
	return s
}

func TestSimKillSweepFromStock(t *testing.T) {
	t.Parallel()
	sweep(t, simulateStock, regexp.MustCompile(`kube-proxy|tunnel-marks|sources|tables|cni-dirs|on-trial|canal`), 1)
}

func TestSimKubeProxyFollowsThePods(t *testing.T) {
	t.Parallel()
	expect := func(s simulated, cidr string) {
		s.t.Helper()
		s.world()
		settings := s.paste("kubectl --namespace=kube-system get configmaps,pods --output=yaml | grep -E '^ *(clusterCIDR|- --cluster-cidr)' | grep -o '10[.].*' | sort -u")
		same(s.t, "kube-proxy's clusterCIDR", cidr+"\n", settings)
	}
	t.Run("in a ConfigMap", func(t *testing.T) {
		t.Parallel()
		s := simulateStock(t, 2)
		before := s.pods("k8s-app=kube-proxy")
		s.launch(s.start()...).expect(0, "[clear-tunnel-marks]", "[keep-sources]", "[own-cni-dirs]", "[restart-on-trial]")
		if *samples != "" {
			s.saveSample(*samples, "format-3")
		}
		expect(s, "10.244.0.0/15")
		for _, pod := range s.pods("k8s-app=kube-proxy") {
			if pod.UID == before[0].UID || pod.UID == before[1].UID {
				t.Errorf("%s still runs with the old setting", pod.Name)
			}
		}
		s.launch("cleanup", "--yes").expect(0, `"kubeadm upgrade" keeps the change`)
		expect(s, "10.245.0.0/16")
		same(t, "what is left", []string{translated}, s.world().Objects.Mentions(ofCalicoOrUs))
	})
	t.Run("in a flag that someone changes meanwhile", func(t *testing.T) {
		t.Parallel()
		s := simulate(t, 2)
		s.apply(kubeProxy("--cluster-cidr=10.244.0.0/16"))
		s.succeeds(s.start()...)
		expect(s, "10.244.0.0/15")
		s.apply(kubeProxy("--cluster-cidr=10.240.0.0/12"))
		s.launch("cleanup", "--yes").expect(0, "someone has changed or removed kube-proxy's clusterCIDR")
		expect(s, "10.240.0.0/12")
	})
}

// TestSimUpstreamManifests has the API server judge what a run writes by Calico's real CRDs, and cleanup face its real objects.
func TestSimUpstreamManifests(t *testing.T) {
	t.Parallel()
	source, err := lab.ModuleDir(t.Context(), "calico", "github.com/projectcalico/calico")
	must(t, err)
	files, err := filepath.Glob(*calicoManifests)
	must(t, err)
	for _, file := range append(files, filepath.Join(source, "manifests", "calico-typha.yaml")) {
		manifest, err := os.ReadFile(file)
		must(t, err)
		t.Run(filepath.Base(file)+" of "+string(regexp.MustCompile(`v3\.\d+\.\d+`).Find(manifest)), func(t *testing.T) {
			t.Parallel()
			s := simulateOn(t, 2, sim.Upstream(string(manifest)))
			before := s.world()
			s.succeeds(s.start()...)
			s.succeeds("rollback", "--yes")
			s.becomes("the state before start", before)
			s.succeeds(s.start()...)
			s.succeeds("cleanup", "--yes")
			same(t, "what is left", []string{translated}, s.world().Objects.Mentions(ofCalicoOrUs))
		})
	}
}
