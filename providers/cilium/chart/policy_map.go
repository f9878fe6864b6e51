package chart

import (
	"cmp"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/providers/cilium/internal/cnp"
)

const (
	// MapSizeValue is the Helm value for the size of each pod's policy map.
	MapSizeValue = "bpf.policyMapMax"
	// MapSizeKey is the same setting in the agents' ConfigMap.
	MapSizeKey = "bpf-policy-map-max"

	extraSizeValue = "extraConfig." + MapSizeKey
	lockdownKey    = "enable-endpoint-lockdown-on-policy-overflow"
)

// PlannedMapSize returns the size of the policy map that the translated policies need, and at least Cilium's default.
func PlannedMapSize(p *plan.Plan) int { return max(p.PolicyMapSize, cnp.DefaultMapSize) }

// InstalledMapSize returns the size of the policy map that the release was installed with.
func InstalledMapSize(p *plan.Plan, user helm.Values) int {
	return max(PlannedMapSize(p), cmp.Or(overriddenMapSize(user), intValue(user, extraSizeValue), intValue(user, MapSizeValue)))
}

// lockdown cuts a pod off if its policy map overflows. Cilium would otherwise leave entries out, denies too.
func lockdown() setting { return setting{path: "endpointLockdownOnMapOverflow", value: true} }

// lockdownConfig returns the agent setting that lockdown results in. A release that an earlier version of migrate installed
// lacks it.
func lockdownConfig(p *plan.Plan) labels.Set {
	if p.To.Provisional {
		return nil
	}
	return labels.Set{lockdownKey: "true"}
}

func intValue(values helm.Values, path string) int {
	value, _ := values.Get(path)
	size, _ := strconv.ParseFloat(fmt.Sprint(value), 64)
	return int(size)
}

// mapSizeSettings raise the size to the planned one, wherever the user's is smaller.
func mapSizeSettings(p *plan.Plan, user helm.Values) []setting {
	var raised []setting
	size := PlannedMapSize(p)
	if intValue(user, MapSizeValue) < size {
		raised = append(raised, setting{path: MapSizeValue, value: size})
	}
	if _, set := user.Get(extraSizeValue); set && intValue(user, extraSizeValue) < size {
		raised = append(raised, setting{path: extraSizeValue, value: strconv.Itoa(size)})
	}
	return raised
}

// overriddenMapSize returns the size that extraArgs or extraEnv sets, or 0.
func overriddenMapSize(user helm.Values) int {
	s, _ := Overrides(user) // Read and RefuseConflicts report malformed values
	size, _ := strconv.Atoi(s.Effective()[MapSizeKey])
	return size
}

// raiseMapSizeFlag raises a smaller size in extraArgs or extraEnv to the planned one, with a last flag, which wins.
func raiseMapSizeFlag(values helm.Values, p *plan.Plan) {
	if size := overriddenMapSize(values); size > 0 && size < PlannedMapSize(p) {
		args, _ := values["extraArgs"].([]any)
		values["extraArgs"] = append(args, fmt.Sprintf("--%s=%d", MapSizeKey, PlannedMapSize(p)))
	}
}
