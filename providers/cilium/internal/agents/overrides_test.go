package agents

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/checktest"
)

func overridesIn(owner, container string) Overrides {
	return OverridesOf(owner, *checktest.Parse[corev1.Container](container))
}

func TestFlagsAndVariablesOverrideTheConfigMap(t *testing.T) {
	config := map[string]string{"mtu": "1500", "labels": "app"}
	for container, changes := range map[string]map[string]string{
		`{args: [--mtu=1400]}`:                                             {"mtu": "1400"},
		`{args: [--mtu, "1400", -D]}`:                                      {"mtu": "1400"},
		`{command: [cilium-agent, --mtu=1], args: [--mtu=2]}`:              {"mtu": "2"},
		`{args: [--, --mtu=1400]}`:                                         {},
		`{args: [--enable-sctp, --enable-ipv6=0]}`:                         {"enable-sctp": "true", "enable-ipv6": "false"},
		`{args: ["--labels=a,b", --labels, "!c"]}`:                         {"labels": "a b !c"},
		`{args: [--labels=]}`:                                              {"labels": ""},
		`{env: [{name: CILIUM_ENABLE_SCTP, value: "True"}]}`:               {"enable-sctp": "true"},
		`{env: [{name: CILIUM_MTU, value: "1"}], args: [--mtu=2]}`:         {"mtu": "2"},
		`{env: [{name: CILIUM_MTU, value: "1"}, {name: CILIUM_MTU}]}`:      {},
		`{env: [{name: MTU, value: "1"}, {name: CILIUM_mtu, value: "1"}]}`: {},
	} {
		want := maps.Clone(config)
		maps.Copy(want, changes)
		if diff := cmp.Diff(want, overridesIn("agent", container).Over(config)); diff != "" {
			t.Errorf("%s: %s", container, diff)
		}
	}
}

func TestValuesThatTheSpecDoesNotTell(t *testing.T) {
	for container, key := range map[string]string{
		`{args: ["--mtu=$(MTU)"]}`:                                         "mtu",
		`{args: [--enable-ipv6, "false"]}`:                                 "enable-ipv6",
		`{args: ["--labels=a b", --labels=c]}`:                             "labels",
		`{env: [{name: CILIUM_MTU, valueFrom: {secretKeyRef: {key: k}}}]}`: "mtu",
	} {
		if got := overridesIn("agent", container).Unreadable(key); len(got) != 1 {
			t.Errorf("%s: got %q", container, got)
		}
	}
}

func TestOnlySettingsThatTakeEffectDiffer(t *testing.T) {
	wanted := labels.Set{"ipam": "cluster-pool", "routing-mode": "tunnel"}
	for _, c := range []struct{ config, agent, operator, want string }{
		{"{routing-mode: native}", "{}", "{}", "routing-mode in cilium-config"},
		{"{routing-mode: native}", "{args: [--routing-mode=tunnel]}", "{}", ""},
		{"{routing-mode: tunnel}", "{args: [--routing-mode=native]}", "{}", "the agent's flag --routing-mode"},
		{"{}", "{}", "{args: [--routing-mode=native]}", ""},
		{"{}", "{}", "{env: [{name: CILIUM_IPAM, value: eni}]}", "the operator's variable CILIUM_IPAM"},
		{"{ipam: eni}", "{args: [--ipam=cluster-pool]}", "{}", "ipam in cilium-config"},
		{"{ipam: eni}", "{args: [--ipam=cluster-pool]}", "{args: [--ipam=cluster-pool]}", ""},
	} {
		s := Settings{*checktest.Parse[map[string]string](c.config), overridesIn("agent", c.agent), overridesIn("operator", c.operator)}
		if got, _, _ := strings.Cut(strings.Join(s.Differences(wanted), ", "), " (must"); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
