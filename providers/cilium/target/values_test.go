package target

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
)

// installed returns the agents' settings and pod, as Cilium's own chart makes them of the user's values and ours.
func installed(t *testing.T, in check.Input, set ...string) (map[string]string, corev1.PodSpec) {
	t.Helper()
	d, err := proposed(t, in, set...)
	if err != nil || len(d.Conflicts) > 0 {
		t.Fatalf("%v %v", err, d.Conflicts)
	}
	loaded, _ := helm.Decode(realChart(t, set...))
	objects, err := loaded.Render("cilium", kube.System, chart.Values(in.Plan, d, loaded.Values))
	if err != nil {
		t.Fatal(err)
	}
	config, _ := chart.ConfigIn(objects)
	sets, err := kube.Decode[appsv1.DaemonSet](slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		return o.GetKind() != "DaemonSet" || o.GetName() != agents.DaemonSet
	}))
	if err != nil {
		t.Fatal(err)
	}
	return config, sets[0].Spec.Template.Spec
}

func TestWhatWorkedBeforeGoesOnWorking(t *testing.T) {
	for set, want := range map[string][]string{
		"debug.enabled=false": {"0", "true", "", "true"},
		"bpf.vlanBypass={7,8},loadBalancer.serviceTopology=false": {"7 8", "false", "", "true"},
	} {
		config, _ := installed(t, checktest.Healthy(), set)
		got := []string{config["vlan-bpf-bypass"], config["enable-service-topology"], config["set-cilium-node-taints"],
			config["enable-ipv4-masquerade"]}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("--set %s: %s", set, diff)
		}
	}
}

func TestTheValuesHoldTheWholeChainAndItsPrograms(t *testing.T) {
	in := checktest.Healthy()
	chain := checktest.Parse[host.Chain]("{name: pods, cniVersion: 0.3.1, chained: [{type: portmap, snat: true}, {type: " +
		"bandwidth}]}")
	in.Hosts["n1"] = host.Facts{Chain: *chain}
	in.Plan.From.Programs = &plan.ProgramInstaller{Image: plan.Image{Name: "old/cni", PullSecrets: []string{"mirror", "old"}}}
	config, pod := installed(t, in, "extraInitContainers[0].name=mine", "imagePullSecrets[0].name=mirror")
	want := `{"name":"pods","cniVersion":"0.3.1","plugins":[{"type":"cilium-cni"},{"snat":true,"type":"portmap"},{"type":"bandwidth"}]}`
	if got := config["cni-config"]; got != want || !strings.HasSuffix(config["read-cni-conf"], "/cni-config") {
		t.Errorf("the agent reads %s, and the config is %s", config["read-cni-conf"], got)
	}
	volumes := map[string]bool{}
	for _, volume := range pod.Volumes {
		if volumes[volume.Name] = true; volume.ConfigMap != nil && volume.Name == "cni-configuration" &&
			volume.ConfigMap.Name != agents.ConfigMap {
			t.Errorf("the pod mounts ConfigMap %s, which the release does not hold", volume.ConfigMap.Name)
		}
	}
	var got []string
	for _, c := range pod.InitContainers[len(pod.InitContainers)-4:] {
		got = append(got, c.Name+" "+c.Image)
		for _, mount := range c.VolumeMounts {
			if !volumes[mount.Name] {
				t.Errorf("%s mounts %s, which the chart lacks", c.Name, mount.Name)
			}
		}
	}
	if diff := cmp.Diff([]string{"mine ", "unpack-chained-plugins old/cni", "install-chained-plugins " + pod.Containers[0].Image,
		"masquerade-hairpins " + pod.Containers[0].Image}, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]corev1.LocalObjectReference{{Name: "mirror"}, {Name: "old"}}, pod.ImagePullSecrets); diff != "" {
		t.Error(diff)
	}
}

func TestTheAgentsAskForCPUThatEveryNodeHasFree(t *testing.T) {
	for _, c := range []struct{ used, set, want string }{
		{"1", "debug.enabled=false", "250m"},
		{"1850m", "debug.enabled=false", "150m"},
		{"1950m", "debug.enabled=false", "0"},
		{"1", "resources.requests.cpu=1", "1"},
		{"1", "resources.limits.cpu=200m", "0"},
	} {
		in := checktest.Healthy()
		in.Inventory.Nodes[0].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("2")
		in.Pods[0].Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.used)}
		if _, pod := installed(t, in, c.set); pod.Containers[0].Resources.Requests.Cpu().String() != c.want {
			t.Errorf("%+v: the agent asks for %s", c, pod.Containers[0].Resources.Requests.Cpu())
		}
	}
}

func TestThePlanShowsNoValueOfTheUsers(t *testing.T) {
	in, loaded := checktest.Healthy(), realChart(t, "extraConfig.token=c2VjcmV0,bpf.vlanBypass={7}")
	if err := propose(in, loaded); err != nil {
		t.Fatal(err)
	}
	cilium := New(&providers.Env{Hosts: host.Hosts{Plan: in.Plan}})
	values, err := cilium.Values(loaded)
	if text := string(values); err != nil || strings.Contains(text, "c2VjcmV0") || strings.Contains(text, "vlanBypass") ||
		!strings.Contains(text, `"serviceTopology":true`) {
		t.Errorf("got %s (%v)", text, err)
	}
}

func TestOnlyIPVSGetsItsRule(t *testing.T) {
	for _, ipvs := range []bool{false, true} {
		in := checktest.Healthy()
		in.Plan.KubeProxy.IPVS = ipvs
		_, pod := installed(t, in)
		if got := slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool { return c.Name == "unmark-ipvs" }); got != ipvs {
			t.Errorf("with IPVS %t, the init container is there: %t", ipvs, got)
		}
	}
}

// The list is written out, so it must be kept in step with the chart's.
func TestTalosLosesOnlyTheRightToLoadModules(t *testing.T) {
	capabilities := func(system string) []corev1.Capability {
		in := checktest.Healthy()
		in.Inventory.Nodes[0].Status.NodeInfo.OSImage = system
		_, pod := installed(t, in)
		return slices.Sorted(slices.Values(pod.Containers[0].SecurityContext.Capabilities.Add))
	}
	usual := capabilities("Debian")
	want := slices.DeleteFunc(slices.Clone(usual), func(c corev1.Capability) bool { return c == "SYS_MODULE" })
	if diff := cmp.Diff(want, capabilities("Talos (v1.12.0)")); diff != "" || len(want) == len(usual) {
		t.Errorf("of %v: %s", usual, diff)
	}
}
