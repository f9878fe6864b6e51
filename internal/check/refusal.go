package check

import (
	"slices"
	"strings"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/text"
)

// Refusal returns the error for findings of which one blocks, or nil.
func Refusal(findings []Finding) error {
	blocking := Blocking(findings)
	if len(blocking) == 0 {
		return nil
	}
	first := blocking[0]
	message := "refused by check " + first.Check + " (" + text.Some(first.Objects) + "): " + first.Message + "; " + first.Remedy
	var others []string
	for _, finding := range blocking[1:] {
		others = append(others, finding.Check)
	}
	if len(others) > 0 {
		message += "; also refused by " + strings.Join(slices.Compact(others), ", ") + ", which \"migrate plan\" explains"
	}
	return fault.Refused("%s", message)
}

// BeforeCleanup returns those of the checks that are made again before the old plugin is removed.
func BeforeCleanup(checks []Check) []Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c Check) bool { return !c.BeforeCleanup })
}
