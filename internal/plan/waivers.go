package plan

import (
	"slices"
	"strings"
)

// Waivers are the risks that the user accepted, each as CHECK or CHECK=OBJECT.
type Waivers []string

// Cover reports whether the check is waived for the object.
func (w Waivers) Cover(check, object string) bool {
	return slices.Contains(w, check) || slices.Contains(w, check+"="+object)
}

// With returns both sets as one.
func (w Waivers) With(more Waivers) Waivers {
	all := slices.Concat(w, more)
	slices.Sort(all)
	return slices.Compact(all)
}

// Checks returns the check that each waiver names.
func (w Waivers) Checks() []string {
	names := make([]string, len(w))
	for i, waiver := range w {
		names[i], _, _ = strings.Cut(waiver, "=")
	}
	return names
}
