package target

import (
	"bytes"
	"os"
	"strings"
	"testing"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/policy"
	"example.com/cni-migrate/providers/cilium/internal/stored"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// chartAs returns Cilium's chart with another version, and with no template that writes the key.
func chartAs(t *testing.T, version, key string, set ...string) []byte {
	loaded, err := helm.Decode(realChart(t, set...))
	must(t, err)
	edited, err := loaded.Chart()
	must(t, err)
	edited.Metadata.Version = version
	for _, template := range edited.Templates {
		template.Data = bytes.ReplaceAll(template.Data, []byte(" "+key+":"), []byte(" left-out:"))
	}
	file, err := chartutil.Save(edited, t.TempDir())
	must(t, err)
	loaded.Archive, err = os.ReadFile(file)
	must(t, err)
	return kube.MustJSON(loaded)
}

func TestChartsOfOtherMinors(t *testing.T) {
	for _, c := range []struct{ version, lacks, set, want string }{
		{"1.18.0", "enable-identity-mark", "a=b", ""},
		{"1.18.0", "nothing", "extraConfig.enable-node-port=T", "enable-node-port"},
		{"1.19.3", "enable-identity-mark", "a=b", ""},
		{"1.21.0", "nothing", "a=b", ""},
		{"1.21.0", "enable-host-legacy-routing", "a=b", "chart 1.21.0 leaves it out"},
	} {
		in := checktest.Healthy()
		must(t, propose(in, chartAs(t, c.version, c.lacks, c.set)))
		d, _ := stored.Read(&in.Plan.To)
		expectConflict(t, c.version, d.Conflicts, c.want)
		if in.Plan.Tools.Name == "" || d.Identity.NoPortLabels != (c.version < "1.20") {
			t.Errorf("%s: planned %s", c.version, in.Plan.To.Details)
		}
	}
}

func TestWhatOlderVersionsCannotDo(t *testing.T) {
	zoned := func(in *check.Input) { in.Pods[0].Labels[corev1.LabelTopologyZone] = "a" }
	namedPort := func(other int32) func(*check.Input) {
		return func(in *check.Input) {
			for i, number := range []int32{80, other} {
				in.Pods[i].Labels["n"] = in.Pods[i].Name
				in.Pods[i].Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: number}}
			}
			p := &policy.Policy{Kind: "NetworkPolicy", Namespace: "shop", Name: "out"}
			p.Add(policy.Egress, policy.Allow).Boxes = []policy.Box{{PortName: "http"}}
			in.Policy.Set = &policy.Set{World: policy.NewWorld(in.Inventory, nil, false),
				Tiers: []policy.Tier{{Policies: []*policy.Policy{p}}}}
		}
	}
	for _, c := range []struct {
		version, labels string
		change          func(*check.Input)
		want            string
	}{
		{"1.17.9", "", namedPort(80), "1.17.9"},
		{"1.18.0", "", namedPort(80), ""},
		{"1.19.0", "", namedPort(8080), "NetworkPolicy/shop/out"},
		{"1.20.0", "", namedPort(8080), ""},
		{"1.18.2", "", zoned, "1.18.2"},
		{"1.18.2", `k8s:!topology\.kubernetes\.io`, zoned, ""},
		{"1.19.0", "", zoned, ""},
	} {
		in, d := checktest.Healthy(), stored.Details{Version: c.version}
		d.Identity.Labels = strings.Fields(c.labels)
		c.change(&in)
		var got []string
		for _, violation := range unfitVersion(in, d) {
			got = append(got, violation.Object)
		}
		expectConflict(t, c.version, got, c.want)
	}
}
