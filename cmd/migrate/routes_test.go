package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/migrate/planner"
)

// routeCase is an edit to a conformance sample: the text that is replaced, or "" for a new object, and what takes its place.
type routeCase struct{ old, new, check, object string }

func edited(t *testing.T, plugin string, c routeCase) string {
	sample, err := os.ReadFile(sampleOf(plugin))
	if err != nil || !strings.Contains(string(sample), c.old) {
		t.Fatalf("%s's sample lacks %q (%v)", plugin, c.old, err)
	}
	if c.old == "" {
		return string(sample) + "---\n" + c.new
	}
	return strings.Replace(string(sample), c.old, c.new, 1)
}

func planOf(t *testing.T, cluster string, args ...string) (proposal planner.Proposal) {
	_, out, errs := offline(t, cluster, append([]string{"plan", "-f", "-", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(out), &proposal); err != nil {
		t.Fatalf("%v: %s", err, errs)
	}
	return proposal
}

// expect checks that the finding names the object, or with no object that there is no such finding.
func (c routeCase) expect(t *testing.T, proposal planner.Proposal) {
	if slices.ContainsFunc(proposal.Findings, func(f check.Finding) bool {
		return f.Check == c.check && strings.Contains(strings.Join(f.Objects, "\n"), c.object)
	}) != (c.object != "") {
		t.Errorf("with %q, check %s should name %q: %+v", c.new, c.check, c.object, proposal.Findings)
	}
}

const (
	admitting = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: web}, spec: {podSelector: {}, ingress: [{from: [%]}]}}"
	kubeProxy = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kube-proxy}, data: {config.conf: 'clusterCIDR: %'}}"
)

func filled(text, with string) string { return strings.Replace(text, "%", with, 1) }

func unreadyAgent(namespace, name string) string {
	return "{apiVersion: v1, kind: Node, metadata: {name: n1}}\n---\n{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: " + namespace +
		", ownerReferences: [{kind: DaemonSet, name: " + name + ", controller: true}]}, spec: {nodeName: n1, hostNetwork: true}, status: {conditions: [{type: Ready, status: 'False'}]}}"
}

func TestPlanFromFlannel(t *testing.T) {
	for _, c := range []routeCase{
		{"", filled(admitting, "{podSelector: {}}"), "dormant-policies", "shop/web"},
		{"", "", "dormant-policies", ""},
		{`"vxlan"`, `"wireguard"`, "flannel-settings", "Backend.Type"},
		{`"Backend"`, `"EnableNFTables": true, "Backend"`, "flannel-settings", ""},
		{`"Backend"`, `"EnableIPv6": true, "Backend"`, "flannel-settings", "EnableIPv6"},
		{"--ip-masq", "--ip-masq=false", "flannel-settings", "--ip-masq"},
		{"--ip-masq", "-ip-masq=true", "flannel-settings", ""},
		{`"cbr0"`, `"../.."`, "flannel-settings", "cni-conf.json"},
		{"containers: [", "containers: [{name: calico-node}, ", "flannel-not-alone", "kube-flannel-ds"},
		{"name: kube-flannel-ds,", "name: kube-flannel-ds, annotations: {meta.helm.sh/release-name: net},", "flannel-owner", "net"},
		{"", unreadyAgent("kube-flannel", "kube-flannel-ds"), "flannel-unhealthy", "n1"},
		{"", "", "old-range-named", ""},
	} {
		c.expect(t, planOf(t, edited(t, "flannel", c), "--from", "flannel"))
	}
	if port := planOf(t, edited(t, "flannel", routeCase{}), "--from", "flannel").TunnelPort; port != 8473 {
		t.Errorf("the new tunnel's port is %d, and Flannel has 8472", port)
	}
}

func TestPlanFromCilium(t *testing.T) {
	route := []string{"--from", "cilium", "--to", "calico"}
	withManifest := append(slices.Clone(route), "--manifest", sampleOf("calico"))
	for _, c := range []routeCase{
		{`replacement: "false"`, `replacement: "true"`, "cilium-kube-proxy-replacement", "kube-proxy-replacement"},
		{"data: {cluster", "data: {routing-mode: native, cluster", "cilium-settings", "routing-mode"},
		{"data: {cluster", "data: {cni-chaining-mode: portmap, cluster", "cilium-settings", ""},
		{"data: {cluster", `data: {enable-gateway-api: "true", cluster`, "cilium-serves-ingress", "enable-gateway-api"},
		{"v1.20.5", "v1.17.2", "cilium-running-version", "1.17.2"},
		{"v1.20.5", "latest", "cilium-running-version", "latest"},
		{"v1.20.5", "v1.18.0", "cilium-running-version", ""},
		{"name: cilium-agent,", "name: cilium-agent, args: [--routing-mode=native],", "cilium-settings", "--routing-mode"},
		{"v1.20.5", "v1.20.1@sha256:00", "cilium-running-version", ""},
		{"release-namespace: kube-system", "release-namespace: other", "cilium-not-a-release", "kube-system/cilium"},
		{"annotations: {", "annotations: {argocd.argoproj.io/tracking-id: 'net:apps', ", "cilium-owner", "net"},
		{"", unreadyAgent("kube-system", "cilium"), "cilium-unhealthy", "n1"},
		{"", "{apiVersion: cilium.io/v2, kind: CiliumEgressGatewayPolicy, metadata: {name: out}, spec: {}}", "cilium-objects", "CiliumEgressGatewayPolicy/out"},
		{"", "{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy, metadata: {namespace: shop, name: l7}, spec: {}}", "policy-refused", "CiliumNetworkPolicy/shop/l7"},
		{"", "{apiVersion: cilium.io/v2, kind: CiliumClusterwideNetworkPolicy, metadata: {name: all}, spec: {}}", "policy-refused", "CiliumClusterwideNetworkPolicy/all"},
		{"", filled(admitting, "{ipBlock: {cidr: 0.0.0.0/0}}"), "policy-refused", "shop/web"},
		{"", filled(admitting, "{ipBlock: {cidr: 203.0.113.0/24}}"), "policy-refused", ""},
		{"", filled(kubeProxy, "10.245.0.0/16"), "calico-range-masqueraded", "10."},
		{"", filled(kubeProxy, "10.96.0.0/16"), "calico-range-masqueraded", ""},
		{"", "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: tiers.crd.projectcalico.org}}", "calico-present", "tiers"},
	} {
		c.expect(t, planOf(t, edited(t, "cilium", c), withManifest...))
	}
	cluster := edited(t, "cilium", routeCase{})
	routeCase{check: "calico-manifest", object: "no --manifest"}.expect(t, planOf(t, cluster, route...))
	for _, c := range []routeCase{
		{"env: [", "env: [{name: FELIX_BPFENABLED, value: 'true'}, ", "calico-manifest", "eBPF"},
		{"env: [", "env: [{name: CALICO_IPV4POOL_NAT_OUTGOING, value: 'false'}, ", "calico-manifest", "NAT_OUTGOING"},
		{"name: calico-node, image", "name: other, image", "calico-manifest", "no DaemonSet"},
		{"ippools.crd.", "tiers.crd.", "calico-manifest", "lacks the CRDs"},
		{"", "{apiVersion: v1, kind: Secret, metadata: {name: s}}", "calico-manifest", "Secret s has no namespace"},
		{"", "{apiVersion: v1, kind: Node, metadata: {name: n1}}", "calico-manifest", "Node n1"},
	} {
		manifest := filepath.Join(t.TempDir(), "calico.yaml")
		if err := os.WriteFile(manifest, []byte(edited(t, "calico", c)), 0o600); err != nil {
			t.Fatal(err)
		}
		c.expect(t, planOf(t, cluster, append(route, "--manifest", manifest)...))
	}
}

func TestInstallFlagsMustSuitTheTarget(t *testing.T) {
	for line, want := range map[string]string{
		"--from cilium --to calico --set a=b":         "leave out --chart",
		"--from cilium --to calico --manifest absent": "with --manifest FILE",
		"--manifest calico.yaml":                      "leave out --manifest",
	} {
		if code, _, errs := offline(t, edited(t, "cilium", routeCase{}), append([]string{"plan", "-f", "-"}, strings.Fields(line)...)...); code != 2 || !strings.Contains(errs, want) {
			t.Errorf("plan %s: exit %d with %q, want %q", line, code, errs, want)
		}
	}
}
