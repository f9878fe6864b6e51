// Package checks holds the hazards of leaving Calico. Checks are pure.
package checks

import (
	"slices"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/providers/calico/detect"
	"example.com/cni-migrate/providers/calico/installer"
	"example.com/cni-migrate/providers/calico/internal/side"
)

// Source returns the checks of a Calico that the cluster leaves.
func Source() []check.Check {
	return slices.Concat(installChecks(), ownerChecks(), installer.Checks(), featureChecks(), settingChecks(), nameChecks(),
		[]check.Check{gatewayCheck(), namespacesCheck(), side.IPVSCheck()})
}

// PolicyOnly returns those that hold for the Calico in Canal, whose pools serve no pod and which needs no pin.
func PolicyOnly() []check.Check {
	others := []string{"calico-absent", "calico-not-the-network", routedPods, "calico-several-pools", "calico-no-overlay", "calico-drift",
		"gitops-reverts-pin", "pin-may-not-last"}
	return slices.DeleteFunc(Source(), func(c check.Check) bool { return slices.Contains(others, c.Name) })
}

// Manifest returns those that also hold for a manifest that Calico is to be installed from.
func Manifest() []check.Check {
	return slices.DeleteFunc(slices.Concat(installChecks(), featureChecks()),
		func(c check.Check) bool { return c.Name == routedPods })
}

// of makes a check out of a question about the installation. Checks run after detect.Source, which has
// reported any failure to detect it.
func of(find func(detect.Installation) []check.Violation) func(check.Input) []check.Violation {
	return func(in check.Input) []check.Violation {
		found, err := detect.Find(in.Inventory)
		if err != nil {
			return nil
		}
		return find(found)
	}
}
