// Package check judges a plan against an inventory. Checks are pure functions.
package check

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
)

// Severity says what a finding does to a run.
type Severity string

// The severities, gravest first.
const (
	Block Severity = "block"
	Warn  Severity = "warn"
	Info  Severity = "info"
)

// Input is all that a check may look at.
type Input struct {
	*inventory.Inventory
	Plan *plan.Plan
	// Runner is the pod that the command itself runs in, or nil.
	Runner *corev1.Pod
}

// Check is one named hazard.
type Check struct {
	Name     string
	Severity Severity
	// Waivable is false where going on could not work, as opposed to carrying a risk.
	Waivable bool
	// BeforeCleanup is true for a source's check that is made again before the plugin is removed.
	BeforeCleanup bool
	Message       string
	Remedy        string
	// Find returns the objects that trip the check. It is nil for a hazard that shows only during a run.
	Find func(Input) []string
}

// Finding is a check that was tripped.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Objects  []string `json:"objects"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
	Waived   bool     `json:"waived,omitempty"`
}

// Run returns all findings, gravest first. What is waived stays on the list, as information.
func Run(checks []Check, in Input) []Finding {
	findings := []Finding{}
	for _, c := range checks {
		if c.Find == nil {
			continue
		}
		open := Finding{Check: c.Name, Severity: c.Severity, Message: c.Message, Remedy: c.Advice()}
		waived := Finding{Check: c.Name, Severity: Info, Message: c.Message, Remedy: "waived", Waived: true}
		objects := c.Find(in)
		slices.Sort(objects)
		for _, object := range slices.Compact(objects) {
			if c.Waivable && in.Plan.Waivers.Cover(c.Name, object) {
				waived.Objects = append(waived.Objects, object)
			} else {
				open.Objects = append(open.Objects, object)
			}
		}
		for _, finding := range []Finding{open, waived} {
			if len(finding.Objects) > 0 {
				findings = append(findings, finding)
			}
		}
	}
	order := []Severity{Block, Warn, Info}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return findings
}

// Advice returns the remedy, with the waiver if one would help.
func (c Check) Advice() string {
	if c.Waivable && c.Severity == Block {
		return c.Remedy + ", or accept it with --waive " + c.Name + "[=OBJECT]"
	}
	return c.Remedy
}

// Blocking returns the findings that stop a run.
func Blocking(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Severity != Block })
}

// General returns the checks that hold whatever the plugins are.
func General() []Check {
	return slices.Concat(clusterChecks(), rangeChecks(), hostChecks(), workloadChecks())
}

// Where names the items for which trips is true.
func Where[T any](items []T, name func(T) string, trips func(T) bool) []string {
	var names []string
	for _, item := range items {
		if trips(item) {
			names = append(names, name(item))
		}
	}
	return names
}

// When returns the object if the check is tripped.
func When(tripped bool, object string) []string {
	if tripped {
		return []string{object}
	}
	return nil
}

// Nodes names the nodes for which trips is true.
func (in Input) Nodes(trips func(*corev1.Node) bool) []string {
	return Where(in.Inventory.Nodes, (*corev1.Node).GetName, trips)
}

// Workloads names the workloads with a pod or pod template for which trips is true.
func (in Input) Workloads(trips func(inventory.Template) bool) []string {
	return Where(in.Templates(), func(t inventory.Template) string { return t.Workload }, trips)
}
