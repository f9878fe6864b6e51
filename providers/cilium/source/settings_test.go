package source

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

func detected(t *testing.T, version, agentArgs, operatorArgs string) (check.Input, stored.Details) {
	t.Helper()
	workload := func(name, args string) string {
		return "{metadata: {namespace: kube-system, name: " + name + "}, " +
			"spec: {template: {spec: {containers: [{image: 'cilium:v" + version + "', args: [" + args + "]}]}}}}"
	}
	in := checktest.Healthy()
	in.DaemonSets = append(in.DaemonSets, checktest.Parse[appsv1.DaemonSet](workload("cilium", agentArgs)))
	in.Deployments = append(in.Deployments, checktest.Parse[appsv1.Deployment](workload("cilium-operator", operatorArgs)))
	in.ConfigMaps = append(in.ConfigMaps, checktest.Parse[corev1.ConfigMap](
		"{metadata: {namespace: kube-system, name: cilium-config}, data: {labels: app, cluster-pool-ipv4-cidr: 10.0.0.0/8}}"))
	if err := detect(in); err != nil {
		t.Fatal(err)
	}
	d, _ := stored.Read(&in.Plan.From)
	return in, d
}

func TestTheSourceIsReadFromItsFlagsToo(t *testing.T) {
	in, d := detected(t, "1.19.1", "--labels=tier, --tunnel-port=9000", "--cluster-pool-ipv4-cidr=10.7.0.0/16")
	if from := in.Plan.From; from.TunnelPort != 9000 || !slices.Equal(from.Ranges(), []string{"10.7.0.0/16"}) ||
		!slices.Equal(d.Identity.Labels, []string{"tier"}) || !d.Identity.NoPortLabels {
		t.Errorf("detected %+v with %+v", from, d.Identity)
	}
}

func TestFlagsThatDefeatTheRunsValues(t *testing.T) {
	for _, c := range []struct{ version, agent, operator, want string }{
		{"1.20.5", "--cni-exclusive=false, --mtu=1400, --debug", "", ""},
		{"1.20.5", "--cni-exclusive", "", "--cni-exclusive"},
		{"1.20.5", "--enable-ipv4-masquerade=true", "", "--enable-ipv4-masquerade"},
		{"1.20.5", "--enable-wireguard", "", "--enable-wireguard"},
		{"1.20.5", "--mtu=0", "", "--mtu"},
		{"1.20.5", "", "--unmanaged-pod-watcher-interval=15s", "--unmanaged-pod-watcher-interval"},
		{"1.18.4", "--enable-node-port", "", "--enable-node-port"},
	} {
		in, d := detected(t, c.version, c.agent, c.operator)
		got := strings.Join(untestedSettings(settingsOf(in.Inventory), d.Version), ", ")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
