package kubeproxy

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
)

func daemonSet(labels, args string) func(check.Input) {
	return func(in check.Input) {
		in.DaemonSets = append(in.DaemonSets, checktest.Parse[appsv1.DaemonSet](fmt.Sprintf(`{metadata: {namespace: kube-system, name: kube-proxy,
  labels: {%s}}, spec: {template: {spec: {containers: [{name: kube-proxy, args: [%s]}]}}}}`, labels, args)))
	}
}

func configMap(text string) func(check.Input) {
	return func(in check.Input) {
		config := checktest.Parse[corev1.ConfigMap]("{metadata: {namespace: kube-system, name: kube-proxy}}")
		config.Data = map[string]string{"config.conf": text}
		in.ConfigMaps = append(in.ConfigMaps, config)
	}
}

func TestPropose(t *testing.T) {
	const old, wide, fresh = "10.244.0.0/16", "10.244.0.0/15", "10.245.0.0/16"
	both := checktest.Both
	kubeadm := both(daemonSet("", ""), configMap("clusterCIDR: "+old))
	newCIDRs := func(cidrs ...string) func(check.Input) {
		return func(in check.Input) { in.Plan.To.CIDRs = checktest.Ranges(cidrs...) }
	}
	inFile := func(before, during, after string) plan.KubeProxy {
		return plan.KubeProxy{Before: before, During: during, After: after, ConfigKey: "config.conf"}
	}
	for name, c := range map[string]struct {
		change func(check.Input)
		want   plan.KubeProxy
	}{
		"a ConfigMap":    {kubeadm, inFile(old, wide, fresh)},
		"a flag":         {daemonSet("", "--cluster-cidr="+old), plan.KubeProxy{Before: old, During: wide, After: fresh}},
		"a distant CIDR": {both(kubeadm, newCIDRs("10.246.0.0/16")), inFile(old, old, "10.246.0.0/16")},
		"a host in between": {both(kubeadm, newCIDRs("10.245.0.0/17"), checktest.OnHost(func(f *host.Facts) { f.Routes = []string{"10.245.200.0/24"} })),
			inFile(old, old, "10.245.0.0/17")},
		"dual stack": {both(daemonSet("", ""), configMap("clusterCIDR: "+old+",fd00:244::/56"), newCIDRs(fresh, "fd00:245::/104")),
			inFile(old+",fd00:244::/56", wide+",fd00:244::/56", fresh+",fd00:245::/104")},
		"wide already":     {both(daemonSet("", ""), configMap("clusterCIDR: "+wide)), plan.KubeProxy{}},
		"none":             {both(daemonSet("", ""), configMap(`clusterCIDR: ""`)), plan.KubeProxy{}},
		"static pods":      {configMap("clusterCIDR: " + old), plan.KubeProxy{}},
		"by interface":     {both(daemonSet("", ""), configMap("detectLocalMode: InterfaceNamePrefix\nclusterCIDR: "+old)), plan.KubeProxy{}},
		"an addon manager": {daemonSet("addonmanager.kubernetes.io/mode: Reconcile", "--cluster-cidr="+old), plan.KubeProxy{}},
		"Flux": {daemonSet("kustomize.toolkit.fluxcd.io/name: a, kustomize.toolkit.fluxcd.io/namespace: b", "--cluster-cidr="+old),
			plan.KubeProxy{}},
		"IPVS in the API":  {configMap("mode: ipvs"), plan.KubeProxy{IPVS: true}},
		"IPVS on one node": {checktest.OnHost(func(f *host.Facts) { f.Links = []string{"kube-ipvs0"} }), plan.KubeProxy{IPVS: true}},
	} {
		in := checktest.Healthy()
		c.change(in)
		if got := Propose(in); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestOnlyTheValueChanges(t *testing.T) {
	for _, form := range []string{
		"# clusterCIDR: 10.0.0.0/8\nmode: ''\nclusterCIDR: %s # ours\n", "clusterCIDR: \"%s\"\r\n", `{"mode":"","clusterCIDR":"%s"}`,
	} {
		if got, want := withValue(inFile, fmt.Sprintf(form, "10.244.0.0/16"), "10.244.0.0/15"), fmt.Sprintf(form, "10.244.0.0/15"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := withValue(inFlag, "kube-proxy --cluster-cidr 10.244.0.0/16 --v=2", "10.245.0.0/16"); got != "kube-proxy --cluster-cidr 10.245.0.0/16 --v=2" {
		t.Errorf("got %q", got)
	}
}
