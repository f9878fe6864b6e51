package target

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/providers"
	"example.com/cni-migrate/providers/cilium/chart"
	"example.com/cni-migrate/providers/cilium/internal/agents"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

// expectConflict fails unless there is one conflict with the phrase, or none if that is "".
func expectConflict(t *testing.T, name string, conflicts []string, want string) {
	t.Helper()
	if len(conflicts) != min(len(want), 1) || !strings.Contains(strings.Join(conflicts, ""), want) {
		t.Errorf("%s: got %q, want %q", name, conflicts, want)
	}
}

func TestFlagsAndVariablesAreJudgedLikeValues(t *testing.T) {
	variable := func(name string) string { return "extraEnv[0].name=" + name + ",extraEnv[0].value=s3cret" }
	for set, want := range map[string]string{
		"extraArgs={--debug,--routing-mode=tunnel}":                 "",
		"extraArgs={--enable-policy=never}":                         "the agent's flag --enable-policy",
		"extraArgs={--kube-proxy-replacement}":                      "--kube-proxy-replacement",
		"extraArgs={--tunnel-protocol,geneve}":                      "--tunnel-protocol",
		"extraArgs={--write-cni-conf-when-ready=}":                  "must be unset until cleanup",
		"extraArgs={--endpoint-gc-interval=1m}":                     "--endpoint-gc-interval",
		"extraArgs={--config-dir=/etc/mine}":                        "--config-dir",
		"extraArgs={--labels=$(LABELS)}":                            "plain value",
		"operator.extraArgs={--cluster-pool-ipv4-cidr=10.1.0.0/16}": "the operator's flag --cluster-pool-ipv4-cidr",
		"operator.extraArgs={--set-cilium-node-taints}":             "--set-cilium-node-taints",
		variable("CILIUM_ENABLE_STALE_CILIUM_ENDPOINT_CLEANUP"):     "CILIUM_ENABLE_STALE",
		variable("CILIUM_DENY_CONFIG_KEYS"):                         "CILIUM_DENY_CONFIG_KEYS",
		variable("CILIUM_K8S_NAMESPACE"):                            "CILIUM_K8S_NAMESPACE",
		variable("HTTPS_PROXY"):                                     "",
	} {
		valuesOnly, err := chart.Load(t.Context(), providers.Install{Set: []string{set}, Offline: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, loaded := range [][]byte{realChart(t, set), valuesOnly} {
			in := checktest.Healthy()
			if err := propose(in, loaded); err != nil {
				t.Fatal(err)
			}
			d, _ := stored.Read(&in.Plan.To)
			expectConflict(t, set, d.Conflicts, want)
			if strings.Contains(string(in.Plan.To.Details), "s3cret") {
				t.Errorf("%s: the plan holds the variable's value", set)
			}
		}
	}
	if _, err := proposed(t, checktest.Healthy(), "extraArgs=--debug"); fault.ExitCode(err) != fault.ExitUsage {
		t.Errorf("extraArgs as a string gave %v", err)
	}
}

func TestThePlanTakesSettingsFromFlags(t *testing.T) {
	in := checktest.Healthy()
	d, err := proposed(t, in, "labels=app", "extraArgs={--labels=!run,--enable-sctp,--cluster-name=prod,--mtu=1300,--tunnel-port=9000}",
		"operator.extraArgs={--cluster-pool-ipv4-mask-size=25}")
	if to := in.Plan.To; err != nil || len(d.Conflicts) > 0 || !d.SCTP || d.Identity.ClusterName != "prod" ||
		!slices.Equal(d.Identity.Labels, []string{"!run"}) || to.PathMTU != 1300 || to.TunnelPort != 9000 || to.NodeBits != 25 {
		t.Errorf("planned %s (%v)", to.Details, err)
	}
	if d, err := proposed(t, checktest.Healthy(), "sctp.enabled=true", "extraArgs={--enable-sctp=false}"); err != nil || d.SCTP {
		t.Errorf("SCTP is on despite the flag (%v)", err)
	}
}

func TestAFlagCannotShrinkThePolicyMap(t *testing.T) {
	for size, want := range map[string]string{"1024": "32768", "65536": "65536"} {
		in, set := checktest.Healthy(), "extraArgs={--bpf-policy-map-max="+size+"}"
		in.Plan.PolicyMapSize = 32768
		config, pod := installed(t, in, set)
		if got := agents.OverridesOf("agent", pod.Containers[0]).Over(config)[chart.MapSizeKey]; got != want {
			t.Errorf("%s became %s", size, got)
		}
		loaded, _ := helm.Decode(realChart(t, set))
		if once := chart.Values(in.Plan, stored.Details{}, loaded.Values); len(once["extraArgs"].([]any)) !=
			len(chart.Values(in.Plan, stored.Details{}, once)["extraArgs"].([]any)) {
			t.Errorf("%s: the flag is added again", size)
		}
	}
}

func clusterInfo(name, server string) *corev1.ConfigMap {
	return checktest.Parse[corev1.ConfigMap]("{metadata: {namespace: kube-public, name: " + name + "}, " +
		`data: {kubeconfig: '{clusters: [{cluster: {server: "` + server + `"}}]}'}}`)
}

func TestTheAPIServerIsLookedUp(t *testing.T) {
	for _, c := range []struct {
		name, server, set string
		files             bool
		want              string
	}{
		{name: "cluster-info", server: "https://192.0.2.1:6443"},
		{name: "mine", server: "https://api.example:443", set: ",k8sServiceLookupConfigMapName=mine"},
		{name: "mine", want: "kube-public/cluster-info does not exist"},
		{name: "mine", files: true},
		{name: "cluster-info", server: "https://api.example", want: "https://NAME:PORT"},
		{name: "cluster-info", server: "https://[2001:db8::1]:6443", files: true, want: "https://NAME:PORT"},
	} {
		in := checktest.Healthy()
		in.ConfigMaps = append(in.ConfigMaps, clusterInfo(c.name, c.server))
		if c.files {
			in.Files = &inventory.Files{}
		}
		d, err := proposed(t, in, "k8sServiceHost=auto"+c.set)
		if err != nil || c.want == "" && in.Plan.Tools.Name == "" {
			t.Errorf("%+v: the chart was not rendered: %v", c, err)
		}
		expectConflict(t, c.name+" "+c.server, d.Conflicts, c.want)
	}
}
