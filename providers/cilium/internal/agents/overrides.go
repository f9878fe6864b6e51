package agents

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Override is a setting that a container gets from a flag or an environment variable.
type Override struct {
	// Origin names the flag or the variable, and whose it is. It never holds the value, which may be a credential.
	Origin string
	// Value is written as the ConfigMap would have it.
	Value string
	// Unknown is true if the pod's spec does not tell the value.
	Unknown bool
}

// Overrides are a container's, by their key in the ConfigMap. Cilium prefers a flag to a variable, and either to the
// ConfigMap and to any CiliumNodeConfig.
type Overrides map[string]Override

// listKeys are the lists that we read. Their flags add up and take commas, where the ConfigMap takes spaces.
var listKeys = []string{"labels", "cluster-pool-ipv4-cidr", "cluster-pool-ipv6-cidr"}

// OverridesOf reads the flags and the CILIUM_ variables of a container. owner is "agent" or "operator".
func OverridesOf(owner string, container corev1.Container) Overrides {
	overrides := variablesOf(owner, container.Env)
	maps.Copy(overrides, flagsOf(owner, slices.Concat(container.Command, container.Args)))
	for key, o := range overrides {
		if on, err := strconv.ParseBool(o.Value); err == nil && strings.HasPrefix(key, "enable-") {
			o.Value = strconv.FormatBool(on)
		}
		// The kubelet expands $(NAME).
		o.Unknown = o.Unknown || strings.Contains(o.Value, "$(")
		overrides[key] = o
	}
	return overrides
}

func variablesOf(owner string, env []corev1.EnvVar) Overrides {
	overrides := Overrides{}
	for _, variable := range env {
		name, isSetting := strings.CutPrefix(variable.Name, "CILIUM_")
		if !isSetting || name != strings.ToUpper(name) {
			continue
		}
		key := strings.ReplaceAll(strings.ToLower(name), "_", "-")
		// Of two with one name the last counts, and Cilium ignores an empty one.
		delete(overrides, key)
		if variable.Value != "" || variable.ValueFrom != nil {
			overrides[key] = Override{"the " + owner + "'s variable " + variable.Name, variable.Value, variable.ValueFrom != nil}
		}
	}
	return overrides
}

func flagsOf(owner string, args []string) Overrides {
	overrides := Overrides{}
	for i, arg := range args {
		if arg == "--" {
			break
		}
		flag, isFlag := strings.CutPrefix(arg, "--")
		if !isFlag {
			continue
		}
		key, value, joined := strings.Cut(flag, "=")
		o := Override{Origin: "the " + owner + "'s flag --" + key, Value: value}
		if !joined {
			o.Value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				// A boolean flag does not take the next argument as its value, and only Cilium knows which flags are boolean.
				o.Value, o.Unknown = args[i+1], strings.EqualFold(args[i+1], "false")
			}
		}
		if slices.Contains(listKeys, key) {
			earlier := overrides[key]
			o.Unknown = earlier.Unknown || strings.ContainsAny(o.Value, "\" \t\n")
			o.Value = strings.TrimSpace(earlier.Value + " " + strings.ReplaceAll(o.Value, ",", " "))
		}
		overrides[key] = o
	}
	return overrides
}

// Over returns the ConfigMap's data with the overrides on top. It leaves out a key whose value is unknown.
func (o Overrides) Over(config map[string]string) map[string]string {
	effective := map[string]string{}
	maps.Copy(effective, config)
	for key, override := range o {
		effective[key] = override.Value
		if override.Unknown {
			delete(effective, key)
		}
	}
	return effective
}

// Differences describes each override of a wanted key that is not known to have the wanted value.
func (o Overrides) Differences(wanted labels.Set) (conflicts []string) {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if override, set := o[key]; set && !override.Unknown && override.Value != wanted[key] {
			conflicts = append(conflicts, fmt.Sprintf("%s (must be %q)", override.Origin, wanted[key]))
		}
		conflicts = append(conflicts, o.Unreadable(key)...)
	}
	return conflicts
}

// Unreadable describes each override of these keys whose value is unknown.
func (o Overrides) Unreadable(keys ...string) (conflicts []string) {
	for _, key := range keys {
		if o[key].Unknown {
			conflicts = append(conflicts, fmt.Sprintf("%s (must be a plain value, as in --%s=VALUE)", o[key].Origin, key))
		}
	}
	return conflicts
}

// Present describes each override of these keys, which must have none.
func (o Overrides) Present(keys ...string) (conflicts []string) {
	for _, key := range keys {
		if override, set := o[key]; set {
			conflicts = append(conflicts, override.Origin+" (must be unset until cleanup)")
		}
	}
	return conflicts
}
