package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func storedObject(kind, metadata, spec string) string {
	return "{apiVersion: crd.projectcalico.org/v1, kind: " + kind + ", metadata: {" + metadata + "}, spec: {" + spec + "}}\n---\n"
}

func packed(metadata string) string {
	return "annotations: {projectcalico.org/metadata: '" + metadata + "'}"
}

// verdicts returns what --explain says of a flow on Calico and on Cilium, such as "allow deny".
func verdicts(t *testing.T, input, flow string) string {
	t.Helper()
	_, out, errs := offline(t, input, slices.Concat([]string{"translate", "--explain"}, strings.Fields(flow), []string{"-f", "-"})...)
	found := regexp.MustCompile(`(?s)calico: (\w+).*cilium: (\w+)`).FindStringSubmatch(out)
	if found == nil {
		return errs
	}
	return found[1] + " " + found[2]
}

func TestLabelsAreReadAsCalicoStoresThem(t *testing.T) {
	guard := cluster + egress(`{action: Deny, destination: {selector: "feed == 'bad'", namespaceSelector: "all() || global()"}}, {action: Allow}`)
	const bad, nets = `{"creationTimestamp":null,"labels":{"feed":"bad"}}`, "nets: [198.51.100.0/24]"
	for object, want := range map[string]string{
		storedObject("GlobalNetworkSet", "name: s, "+packed(bad), nets):                                           "deny deny",
		storedObject("NetworkSet", "name: s, namespace: default, "+packed(bad), nets):                             "deny deny",
		storedObject("HostEndpoint", "name: s, "+packed(bad), "expectedIPs: [198.51.100.7]"):                      "deny deny",
		storedObject("GlobalNetworkSet", "name: s, labels: {feed: bad}, "+packed(`{"uid":"u"}`), nets):            "deny deny",
		storedObject("GlobalNetworkSet", "name: s, labels: {feed: bad}, "+packed(`{"labels":{"feed":""}}`), nets): "allow allow",
		storedObject("GlobalNetworkSet", "name: s, "+packed(`{"labels":`), nets):                                  "GlobalNetworkSet s: its annotation projectcalico.org/metadata cannot be read",
	} {
		if got := verdicts(t, guard+object, "default/app=a 198.51.100.7 443"); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", object, got, want)
		}
	}
}

func TestARuleTakesAllItsNetworkSetsAndNamesTheFirstFew(t *testing.T) {
	input := cluster + egress(`{action: Deny, destination: {selector: "has(feed)"}}, {action: Allow}`)
	for i, note := range []string{
		"it matches NetworkSet default/s0, and is translated to its current addresses",
		"it matches NetworkSet default/s0, NetworkSet default/s1, and is translated to their current addresses",
		"default/s2, and is translated",
		"default/s2 and 1 more, and is translated",
	} {
		address := fmt.Sprint("198.51.100.", 2*i)
		input += storedObject("NetworkSet", fmt.Sprintf("name: s%d, labels: {feed: bad}", i), "nets: ["+address+"/32]")
		expectTranslation(t, input, 0, note)
		for to, want := range map[string]string{"198.51.100.0": "deny deny", address: "deny deny", "198.51.100.1": "allow allow"} {
			if got := verdicts(t, input, "default/app=a "+to+" 443"); got != want {
				t.Errorf("with %d sets, to %s: got %q, want %q", i+1, to, got, want)
			}
		}
	}
}

func TestAStoredPolicysTierIsAsItsVersionReadsIt(t *testing.T) {
	policies := cluster + storedObject("Tier", "name: sec", "order: 1") +
		storedObject("GlobalNetworkPolicy", "name: sec.block", "order: 20, types: [Egress], egress: [{action: Deny}]") +
		storedObject("GlobalNetworkPolicy", "name: default.open", "order: 10, types: [Egress], egress: [{action: Allow}]")
	for version, want := range map[string]string{"v3.30.2": "deny deny", "v3.32.0": "allow allow", "none": "unknown"} {
		input := policies + storedObject("ClusterInformation", "name: default", "calicoVersion: "+version)
		if got := verdicts(t, input, "default/app=a 198.51.100.7 443"); !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q, want %q", version, got, want)
		}
	}
}

func TestAPoolFromCalico2IsReadAsCalicoReadsIt(t *testing.T) {
	pool := storedObject("IPPool", "name: old", "cidr: 10.244.0.0/16, nat-outgoing: true, ipip: {enabled: true, mode: cross-subnet}")
	if code, out, errs := offline(t, pool, "plan", "-f", "-"); code != 0 || !strings.Contains(out, "IPIP CrossSubnet") {
		t.Errorf("exit %d:\n%s%s", code, out, errs)
	}
}
