package main

import (
	"strconv"
	"strings"

	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
)

// repeat returns a command line with this one's flags. It omits those that may hold a credential,
// and those that choose the cluster, which the printer adds.
func (o options) repeat(command string, podCIDRs []string) string {
	r := o.request
	words := []string{"migrate", command, "--from", r.From, "--to", r.To}
	add := func(flag, unless string, values ...string) {
		for _, value := range values {
			if value != unless {
				words = append(words, flag, value)
			}
		}
	}
	if r.Files != nil && command != "start" {
		add("-f", "", r.Files.Paths...)
	}
	// A pod CIDR that was chosen from files may not suit the cluster.
	if podCIDRs == nil || r.Files != nil {
		podCIDRs = plan.Network{CIDRs: r.PodCIDRs}.Ranges()
	}
	add("--pod-cidr", "", podCIDRs...)
	add("--switch", "", string(r.Switch))
	add("--on-failure", string(plan.Stop), string(r.OnFailure))
	add("--max-unavailable", "", string(r.Window))
	add("--zones", "", string(r.Zones))
	if r.Nodes != nil {
		add("--nodes", "", r.Nodes.String())
	}
	if r.Soak != nil {
		add("--soak", "", r.Soak.String())
	}
	add("--stop-after", "0", strconv.Itoa(r.StopAfter))
	add("--image", "", r.BridgeImage)
	add("--waive", "", r.Waivers...)
	add("--chart-version", "", r.Install.ChartVersion)
	add("--chart-ca-file", "", r.Install.ChartCAFile)
	if r.Install.ChartPlainHTTP {
		words = append(words, "--chart-plain-http")
	}
	add("--manifest", "", r.Install.Manifest)
	var withheld []string
	if r.Install.ChartRepo != "" {
		withheld = append(withheld, "--chart-repo")
	}
	if r.Install.Chart != "" || len(r.Install.ValuesFiles)+len(r.Install.Set) > 0 {
		withheld = append(withheld, "--chart, --values and --set")
	}
	if r.Gate != nil {
		withheld = append(withheld, "--gate")
	}
	if len(withheld) > 0 {
		return manual.Command(words...) + " # and your " + strings.Join(withheld, ", and ")
	}
	return manual.Command(words...)
}
