package main

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/gate"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/saved"
	"example.com/cni-migrate/migrate/planner"
	"example.com/cni-migrate/providers"
)

// options is a parsed and validated command line.
type options struct {
	kubeconfig, context, state  string
	json, jsonLog, yes, verbose bool
	timeout, leaseDuration      time.Duration
	request                     planner.Request
	nodes, flow                 []string
	watch, dryRun               bool
	export, installer           string
}

// line reads flags from before and after the command's name. The later value wins, and repeatable flags add up.
type line struct{ before, after *cli.Context }

func (l line) side(name string) *cli.Context {
	if l.after.IsSet(name) {
		return l.after
	}
	return l.before
}

func (l line) text(name string) string { return l.side(name).String(name) }

func (l line) toggle(name string) bool { return l.side(name).Bool(name) }

func (l line) takes(name string) bool {
	return slices.ContainsFunc(l.after.Command.Flags, func(flag cli.Flag) bool { return flag.Names()[0] == name })
}

func (l line) list(name string) []string {
	if !l.takes(name) {
		return nil
	}
	return slices.Concat(l.before.StringSlice(name), l.after.StringSlice(name))
}

func (l line) oneOf(name string, allowed ...string) error {
	if value := l.text(name); l.side(name).IsSet(name) && !slices.Contains(allowed, value) {
		return fault.Usage("--%s cannot be %q; pass %s", name, value, strings.Join(allowed, " or "))
	}
	return nil
}

func readOptions(c *cli.Context, taken []string) (options, error) {
	l := line{before: c.Lineage()[1], after: c}
	if c.Args().Present() {
		return options{}, fault.Usage("%s takes no argument, and got %q; see \"migrate %[1]s --help\"", c.Command.Name, c.Args().First())
	}
	// "migrate --dry-run start" must not start.
	for _, name := range otherFlags() {
		if l.before.IsSet(name) && !slices.Contains(taken, name) {
			return options{}, fault.Usage("%s does not take --%s; see \"migrate %[1]s --help\"", c.Command.Name, name)
		}
	}
	o := options{
		kubeconfig: l.text("kubeconfig"), context: l.text("context"), state: l.text("state"),
		json: l.text("output") == "json", jsonLog: l.text("log-format") == "json", yes: l.toggle("yes"), verbose: l.toggle("verbose"),
		timeout: l.side("timeout").Duration("timeout"), leaseDuration: l.side("lease-duration").Duration("lease-duration"),
		flow: l.list("explain"), nodes: l.list("node"), watch: l.toggle("watch"), dryRun: l.toggle("dry-run"),
		export: l.text("export"), installer: l.text("installer"),
		request: planner.Request{
			From: l.text("from"), To: l.text("to"),
			Switch: plan.Switch(l.text("switch")), OnFailure: plan.OnFailure(l.text("on-failure")),
			Install: providers.Install{Chart: l.text("chart"), ChartVersion: l.text("chart-version"),
				ChartRepo: l.text("chart-repo"), ChartCAFile: l.text("chart-ca-file"), ChartPlainHTTP: l.toggle("chart-plain-http"),
				ValuesFiles: l.list("values"), Set: l.list("set"), Manifest: l.text("manifest")},
			Pace: planner.Pace{StopAfter: l.side("stop-after").Int("stop-after"), Window: plan.Window(l.text("max-unavailable")),
				Zones: plan.Zones(l.text("zones")), Waivers: l.list("waive"), BridgeImage: l.text("image")},
		},
	}
	if paths := l.list("filename"); len(paths) > 0 {
		o.request.Files = &saved.Source{Paths: paths}
	}
	o.request.InspectNodes = l.toggle("inspect-nodes")
	if side := l.side("soak"); side.IsSet("soak") {
		o.request.Soak = new(side.Duration("soak"))
	}
	if l.side("gate").IsSet("gate") {
		// As for --nodes, an empty one is most likely a variable that was not set, and would always pass.
		if strings.TrimSpace(l.text("gate")) == "" {
			return o, fault.Usage("--gate cannot be empty; pass a command such as ./healthy.sh")
		}
		o.request.Gate = gate.Command(l.text("gate"), o.timeout)
	}
	var err error
	if l.side("nodes").IsSet("nodes") {
		// An empty one is most likely a variable that was not set, and would select every node.
		if o.request.Nodes, err = labels.Parse(l.text("nodes")); err != nil || o.request.Nodes.Empty() {
			return o, fault.Usage("--nodes cannot be %q; pass a label selector such as pool=web", l.text("nodes"))
		}
	}
	if o.request.PodCIDRs, err = readPodCIDRs(l.list("pod-cidr")); err != nil {
		return o, err
	}
	return o, o.validate(l)
}

func readPodCIDRs(values []string) ([]netip.Prefix, error) {
	var texts []string
	for _, value := range values {
		texts = append(texts, strings.Split(strings.ReplaceAll(value, " ", ""), ",")...)
	}
	ranges, err := plan.ParseRanges(texts)
	if err != nil {
		return nil, fault.Usage("--pod-cidr: %w; or leave it out to have an unused CIDR chosen", err)
	}
	return ranges, nil
}

func (o options) validate(l line) error {
	formats := []string{"text", "json"}
	if l.after.Command.Name == "translate" {
		formats = append(formats, "yaml") // the same as text there
	}
	for _, err := range []error{
		l.oneOf("output", formats...),
		l.oneOf("log-format", "text", "json"),
		l.oneOf("switch", string(plan.SwitchAll), string(plan.SwitchPerNode)),
		l.oneOf("zones", string(plan.OneZone), string(plan.AllZones)),
		l.oneOf("on-failure", string(plan.Stop), string(plan.RollbackNode)),
	} {
		if err != nil {
			return err
		}
	}
	pace := o.request.Pace
	switch {
	case l.side("stop-after").IsSet("stop-after") && pace.StopAfter < 1:
		return fault.Usage("--stop-after cannot be %d; pass a number of nodes from 1", pace.StopAfter)
	case pace.Window != "" && pace.Window.Validate() != nil:
		return fault.Usage("--max-unavailable cannot be %q; %w", pace.Window, pace.Window.Validate())
	case pace.Soak != nil && *pace.Soak < 0:
		return fault.Usage("--soak cannot be %s; pass a duration such as 5m", pace.Soak)
	case strings.ContainsAny(pace.BridgeImage, " \t\n"):
		return fault.Usage("--image cannot be %q; pass a reference such as registry.example/migrate:v1", pace.BridgeImage)
	case o.request.Files != nil && (o.request.InspectNodes || o.installer != ""):
		return fault.Usage("-f cannot be combined with --inspect-nodes or --installer; leave one out")
	case len(o.flow) != 0 && len(o.flow) != 3:
		return fault.Usage("--explain takes FROM TO PORT, as in \"--explain shop/web shop/db tcp/5432\"")
	case o.timeout < time.Second:
		return fault.Usage("--timeout cannot be %s; pass 1s or more", o.timeout)
	case o.leaseDuration < time.Second || o.leaseDuration%time.Second != 0:
		return fault.Usage("--lease-duration cannot be %s; pass whole seconds, from 1s", o.leaseDuration)
	}
	// Providers and waivers are validated before connecting to a cluster, so that a typo gets its own message.
	return validateRoute(o.request, l.takes("from"))
}
