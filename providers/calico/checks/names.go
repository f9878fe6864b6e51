package checks

import (
	"regexp"
	"slices"
	"strings"

	calicov3 "github.com/projectcalico/api/pkg/apis/projectcalico/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/providers/calico"
	"example.com/cni-migrate/providers/calico/detect"
)

// These match at the start of a word.
var (
	// ruleName is a chain or an IP set of Calico's, or its links in iptables' notation, which have no use but in a rule.
	ruleName = regexp.MustCompile(`\A(cali\+|cali-(INPUT|OUTPUT|FORWARD|PREROUTING|POSTROUTING|nat-outgoing|(from|to)-[a-z-]+|` +
		`wl-to-host|cidr-block)|cali[46][0t][\w:-]+)`)
	// linkName is a tunnel of Calico's, the link of one pod, or a pattern or prefix for those of all.
	linkName = regexp.MustCompile(`\A(cali(\.?[*+]|\[[^\]]+\][*+]?|[0-9a-f]{11}\b)|tunl(0\b|\.?[*+]))|\A(cali)($|[\s"',|)\]])`)
	// tunnelPrefix is what stands before ".calico" or ".cali" in a link's name.
	tunnelPrefix = regexp.MustCompile(`(vxlan(-v6)?|wireguard|wg-v6)\\?\.\z`)
	tunnelSuffix = regexp.MustCompile(`\Acali(co|-v6)?\b`)
	wholeName    = regexp.MustCompile(`\A[\w-]+(\.[\w-]+)*`)
)

var (
	// settingKey matches a flag, or a key with its operator.
	settingKey = regexp.MustCompile(`\S*(--[\w.-]+|[\w.-]+\\?"?\s*(!~|!=|=~|=|:))`)
	// passiveKey is the key of a list of links to leave alone, or of a query of metrics.
	passiveKey = regexp.MustCompile(`(?i)exclu|ignor|skip|unmanaged|deny|black|collector|!~|!=|=~`)
	// linkKey is a key after which a bare "cali" is the links' prefix.
	linkKey = regexp.MustCompile(`(?i)interface|iface|prefix|link|dev|veth`)
)

func nameChecks() []check.Check {
	needs := check.Needs{inventory.DaemonSets, inventory.ConfigMaps}
	return []check.Check{{
		Name: "calico-names", Severity: check.Block, Waivable: true, Needs: needs,
		Message: "these act on Calico's interfaces, chains or pools by name, so they would miss every moved pod",
		Remedy:  "make each cover the new plugin as well, by a second setting or a second copy, and then waive it",
		Find:    func(in check.Input) []check.Violation { return usersOfCalicoNames(in, true) },
	}, {
		Name: "calico-names-in-filters", Severity: check.Warn, Waivable: true, Needs: needs,
		Message: "these name Calico's interfaces or pools and not the new plugin's, in what seems a filter or a query",
		Remedy:  "add the new plugin's beside them",
		Find:    func(in check.Input) []check.Violation { return usersOfCalicoNames(in, false) },
	}}
}

// usersOfCalicoNames returns the objects that act on a name of Calico's, or those that only filter by one.
func usersOfCalicoNames(in check.Input, acting bool) []check.Violation {
	found, err := detect.Find(in.Inventory)
	if err != nil {
		return nil
	}
	var violations []check.Violation
	onNodes, newLinks := configMapsOnNodes(found), in.Plan.To.LinkPrefix
	for _, mention := range in.Mentions.All() {
		if isPart(found, mention.Subject) {
			continue
		}
		ofWorkload := mention.Kind != inventory.ConfigMaps
		seesLinks := mention.HostNetwork || !ofWorkload && onNodes.Has(mention.Object())
		coversNew := newLinks != "" &&
			slices.ContainsFunc(mention.Excerpts, func(e inventory.Excerpt) bool { return strings.HasPrefix(e.Word, newLinks) })
		violation := check.Violation{Object: mention.Object()}
		if !ofWorkload {
			violation.Object = "ConfigMap/" + violation.Object
		}
		for _, excerpt := range mention.Excerpts {
			key := keyBefore(excerpt)
			rule, link, pool := ruleName.FindString(excerpt.Word), linkIn(excerpt, key), poolIn(excerpt, found.Pools)
			if coversNew && (link != "" || rule == "cali+") {
				continue
			}
			acts := !passiveKey.MatchString(key) && (rule != "" || seesLinks || pool != "" && ofWorkload)
			switch {
			case acts != acting:
				continue
			case mention.Namespace == kube.System && strings.HasPrefix(mention.Name, "kube-proxy") && link != "":
				violation.Detail = "kube-proxy knows pods by the prefix " + link
				violation.Remedy = "set its detectLocalMode to ClusterCIDR, since it takes only one prefix"
			case link != "":
				violation.Detail, violation.Remedy = link+", where a moved pod's interface is named "+newLinks+"...", ""
			case rule+pool != "":
				violation.Detail, violation.Remedy = rule+pool+", which cleanup removes", ""
			default:
				continue
			}
			violations = append(violations, violation)
		}
	}
	return violations
}

// keyBefore returns the flag or key whose value the excerpt is, or "". In a script's rule, the lines above do not count.
func keyBefore(excerpt inventory.Excerpt) string {
	before := excerpt.Before
	if ruleName.MatchString(excerpt.Word) {
		before = before[strings.LastIndex(before, "\n")+1:]
	}
	keys := settingKey.FindAllString(before, -1)
	if len(keys) == 0 {
		return ""
	}
	return keys[len(keys)-1]
}

func linkIn(excerpt inventory.Excerpt, key string) string {
	if prefix, suffix := tunnelPrefix.FindString(excerpt.Before), tunnelSuffix.FindString(excerpt.Word); prefix != "" &&
		suffix != "" {
		return prefix + suffix
	}
	match := linkName.FindStringSubmatch(excerpt.Word)
	switch {
	case match == nil:
		return ""
	case match[1] != "":
		return match[1]
	case linkKey.MatchString(key) || strings.HasSuffix(excerpt.Before, "^") || strings.HasSuffix(excerpt.Before, "grep "):
		return calico.LinkPrefix
	}
	return ""
}

// poolIn returns the pool that the excerpt names, or "". Only a name with "pool" in it is told from an ordinary word.
func poolIn(excerpt inventory.Excerpt, pools []calicov3.IPPool) string {
	name := wholeName.FindString(excerpt.Word)
	if name != "pool" && slices.ContainsFunc(pools, func(pool calicov3.IPPool) bool { return pool.Name == name }) &&
		strings.Contains(name, "pool") {
		return name
	}
	return ""
}

// isPart reports whether the subject is a part of Calico itself, and so goes with it.
func isPart(i detect.Installation, subject inventory.Subject) bool {
	name := subject.Name
	return slices.Contains([]string{calico.OperatorNamespace, calico.OperatorName, calico.APIServerName, calico.GatewayNamespace},
		subject.Namespace) ||
		subject.Namespace == i.DaemonSet.Namespace &&
			(name == i.DaemonSet.Name || name == "calico-config" || strings.HasSuffix(name, "canal-config") ||
				slices.Contains(calico.Deployments, name)) ||
		name == calico.OperatorName
}

// configMapsOnNodes returns the ConfigMaps that are read by a workload on the nodes' own network.
func configMapsOnNodes(i detect.Installation) sets.Set[string] {
	names := sets.New[string]()
	for _, c := range i.Controllers() {
		if c.Template.Spec.HostNetwork {
			for _, name := range configMapsOf(&c.Template.Spec) {
				names.Insert(c.Namespace + "/" + name)
			}
		}
	}
	return names
}

func configMapsOf(spec *corev1.PodSpec) []string {
	var names []string
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		} else if volume.Projected != nil {
			for _, source := range volume.Projected.Sources {
				if source.ConfigMap != nil {
					names = append(names, source.ConfigMap.Name)
				}
			}
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, source := range c.EnvFrom {
			if source.ConfigMapRef != nil {
				names = append(names, source.ConfigMapRef.Name)
			}
		}
		for _, variable := range c.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.ConfigMapKeyRef != nil {
				names = append(names, variable.ValueFrom.ConfigMapKeyRef.Name)
			}
		}
	}
	return names
}
