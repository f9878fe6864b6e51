// Package journal is what a machine's state file remembers of the commands that ran there. A change to its JSON is a change of format.
package journal

import (
	"time"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/probe"
)

// The events that change no state, and are kept for the report.
const (
	Checked  = "checked"
	Verified = "verified"
	Exported = "exported"
)

// Entry is one line of the journal.
type Entry struct {
	At   time.Time `json:"at"`
	Run  string    `json:"run"`
	Step string    `json:"step,omitempty"`
	Node string    `json:"node,omitempty"`
	// Event is one of the above, a node's state, a phase, or a step's progress.
	Event string `json:"event"`
	Error string `json:"error,omitempty"`

	Findings []check.Finding `json:"findings,omitempty"`
	Paths    []probe.Result  `json:"paths,omitempty"`
	// Deletes counts, by kind, the objects that cleanup is about to delete.
	Deletes map[string]int `json:"deletes,omitempty"`
}
