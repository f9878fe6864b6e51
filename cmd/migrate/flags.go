package main

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/gate"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/saved"
	"example.com/cni-migrate/migrate"
	"example.com/cni-migrate/providers"
)

var (
	commonFlags = []string{"kubeconfig", "context", "state", "output", "log-format", "yes", "timeout", "lease-duration", "verbose"}
	paceFlags   = []string{"max-unavailable", "zones", "stop-after", "waive", "image"}
	// forwardFlags are for the way there alone.
	forwardFlags = slices.Concat([]string{"nodes", "soak", "gate"}, paceFlags)
	requestFlags = slices.Concat([]string{"from", "to", "pod-cidr", "chart", "chart-version", "values", "set", "manifest", "switch", "on-failure"}, forwardFlags)
)

// allFlags returns fresh flags each time, since a flag remembers what it parsed.
func allFlags(hidden bool) []cli.Flag {
	text := func(name, value, usage string, aliases ...string) cli.Flag {
		return &cli.StringFlag{Name: name, Value: value, Usage: usage, Aliases: aliases, Hidden: hidden}
	}
	list := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.StringSliceFlag{Name: name, Usage: usage, Aliases: aliases, Hidden: hidden, KeepSpace: true}
	}
	toggle := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, Hidden: hidden, DisableDefaultText: true}
	}
	return []cli.Flag{
		text("kubeconfig", "", "the kubeconfig `FILE` (default: as kubectl)"),
		text("context", "", "the kubeconfig's context `NAME`"),
		text("state", "", "the state `FILE` (default: one per cluster under the XDG state directory)"),
		text("output", "text", "print results as `text|json`", "o"),
		text("log-format", "text", "write progress as `text|json`"),
		toggle("yes", "do not ask first", "y"),
		&cli.DurationFlag{Name: "timeout", Value: 10 * time.Minute, Usage: "give up on a wait that makes no progress for `DURATION`", Hidden: hidden},
		&cli.DurationFlag{Name: "lease-duration", Value: 10 * time.Second, Usage: "count as dead after a silence of `DURATION`", Hidden: hidden},
		toggle("verbose", "log details", "v"),

		text("from", "calico", "the `PLUGIN` to leave"),
		text("to", "cilium", "the `PLUGIN` to move to"),
		list("filename", "read saved objects from `FILE|DIR|-`, and not from the cluster", "f"),
		toggle("inspect-nodes", "also read what only a node can tell, through a short-lived privileged pod on each"),
		list("explain", "give both plugins' verdict on the flow `FROM TO PORT`, and the rule that decides it"),
		text("installer", "", "print the general runbook for the installer of this `NAME`"),
		list("pod-cidr", "the new pod `RANGE` (default: a free one)"),
		text("chart", "", "the new plugin's chart, as `PATH|URL|oci://REF` (default: the official one)"),
		text("chart-version", "", "the chart's `VERSION`"),
		list("values", "a `FILE` of values for the chart"),
		list("set", "a value for the chart, as `KEY=VALUE`"),
		text("manifest", "", "the `FILE` to install the new plugin from, if it has no chart"),
		text("switch", "", "when new pods get the new plugin (`all|per-node`): on all nodes at once, or on each as it moves (default: all, but per-node where BGP is handed over)"),
		text("on-failure", string(plan.Stop), "`stop|rollback-node` when a node fails verification"),

		text("max-unavailable", "", "move up to `N|N%` nodes at once (default: 1)"),
		text("zones", "", "move nodes of `one|all` zones at a time (default: one)"),
		text("nodes", "", "move only the nodes that match the label `SELECTOR`, and then pause"),
		&cli.DurationFlag{Name: "soak", Usage: "let `DURATION` pass after each node before another takes its place", DefaultText: "0s", Hidden: hidden},
		text("gate", "", "run the shell `COMMAND` after each node, with its name in MIGRATE_NODE, and pause if it fails"),
		&cli.IntFlag{Name: "stop-after", Usage: "pause after moving `N` nodes", DefaultText: "never", Hidden: hidden},
		list("waive", "accept the risk that `CHECK[=OBJECT]` names"),
		text("image", "", "run the bridge in the cluster, from image `REF`"),

		list("node", "only the node of this `NAME`"),
		toggle("watch", "show the progress, until the run stops", "w"),
		toggle("dry-run", "say what would be done and deleted, and change nothing"),
		text("export", "", "save what is deleted to `FILE` (default: beside the state file)"),
	}
}

func flagsNamed(names []string, hidden bool) []cli.Flag {
	all := allFlags(hidden)
	flags := make([]cli.Flag, len(names))
	for i, name := range names {
		flags[i] = all[slices.IndexFunc(all, func(flag cli.Flag) bool { return flag.Names()[0] == name })]
	}
	return flags
}

// otherFlags are those that only some commands take.
func otherFlags() []string {
	var names []string
	for _, flag := range allFlags(false) {
		if name := flag.Names()[0]; !slices.Contains(commonFlags, name) {
			names = append(names, name)
		}
	}
	return names
}

// options is a command line, checked.
type options struct {
	kubeconfig, context, state  string
	json, jsonLog, yes, verbose bool
	timeout, leaseDuration      time.Duration
	request                     migrate.Request
	nodes, flow                 []string
	watch, dryRun               bool
	export, installer           string
}

// line reads flags from both sides of the command's name. The later side wins, and lists add up.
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
		flow: l.list("explain"), nodes: l.list("node"), watch: l.toggle("watch"), dryRun: l.toggle("dry-run"), export: l.text("export"), installer: l.text("installer"),
		request: migrate.Request{
			From: l.text("from"), To: l.text("to"), Switch: plan.Switch(l.text("switch")), OnFailure: plan.OnFailure(l.text("on-failure")),
			Install: providers.Install{Chart: l.text("chart"), ChartVersion: l.text("chart-version"), ValuesFiles: l.list("values"), Set: l.list("set"), Manifest: l.text("manifest")},
			Pace: migrate.Pace{StopAfter: l.side("stop-after").Int("stop-after"), Window: plan.Window(l.text("max-unavailable")),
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
	if o.request.PodCIDRs, err = readRanges(l.list("pod-cidr")); err != nil {
		return o, err
	}
	return o, o.validate(l)
}

func readRanges(values []string) ([]netip.Prefix, error) {
	var texts []string
	for _, value := range values {
		texts = append(texts, strings.Split(strings.ReplaceAll(value, " ", ""), ",")...)
	}
	ranges, err := plan.ParseRanges(texts)
	if err != nil {
		return nil, fault.Usage("--pod-cidr: %w; or leave it out to have a free range chosen", err)
	}
	return ranges, nil
}

func (o options) validate(l line) error {
	formats := []string{"text", "json"}
	if l.after.Command.Name == "translate" {
		formats = append(formats, "yaml") // which is its text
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
		return fault.Usage("-f goes with neither --inspect-nodes nor --installer; leave one out")
	case len(o.flow) != 0 && len(o.flow) != 3:
		return fault.Usage("--explain takes FROM TO PORT, as in \"--explain shop/web shop/db tcp/5432\"")
	case o.timeout < time.Second:
		return fault.Usage("--timeout cannot be %s; pass 1s or more", o.timeout)
	case o.leaseDuration < time.Second || o.leaseDuration%time.Second != 0:
		return fault.Usage("--lease-duration cannot be %s; pass whole seconds, from 1s", o.leaseDuration)
	}
	// Providers and waivers are judged before a cluster is looked for, so that a typo gets its own message.
	return validateRoute(o.request, l.takes("from"))
}

// repeat returns a command line with this one's flags. It leaves to the user those that may hold a credential.
func (o options) repeat(command string, ranges []string) string {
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
	// A range that was chosen from files may not suit the cluster.
	if ranges == nil || r.Files != nil {
		ranges = plan.Network{CIDRs: r.PodCIDRs}.Ranges()
	}
	add("--kubeconfig", "", o.kubeconfig)
	add("--context", "", o.context)
	add("--pod-cidr", "", ranges...)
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
	add("--manifest", "", r.Install.Manifest)
	var withheld []string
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
