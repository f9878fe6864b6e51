// Package report writes a run's history as one HTML page that needs no other file and runs no script.
package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"time"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/internal/probe"
)

//go:embed report.html.tmpl
var pageTemplate string

// Run is all that is known of one.
type Run struct {
	Title, Phase, Error string
	Facts               []manual.Fact
	Waivers             []string
	// Steps are those that were begun, and Nodes those that the cluster has now.
	Steps []Step
	Nodes []Node
	// Resting are the states in which nothing is done to a node.
	Resting []string
	// Journal is this machine's share of the run's history.
	Journal []journal.Entry
}

// Step is one change to the cluster.
type Step struct {
	manual.Step
	Progress string
}

// Node is where one stands.
type Node struct{ Name, State string }

// Write prints the page.
func Write(w io.Writer, run Run) error {
	page, err := template.New("").Funcs(template.FuncMap{
		"clock": func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"brief": func(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, read(run))
}

type history struct {
	Run
	Checked  bool
	Findings []check.Finding
	Deletes  map[string]int
	Changes  []change
	// Partial is true if a step ran on another machine.
	Partial bool
	// Stops are the failures on the way.
	Stops []journal.Entry
	timeline
	Sound, Tried int
}

type change struct {
	Step
	Began time.Time
	Took  time.Duration
}

func read(run Run) history {
	h := history{Run: run, timeline: timelineOf(run)}
	for _, entry := range run.Journal {
		switch {
		case entry.Event == journal.Checked:
			h.Checked, h.Findings = true, entry.Findings
		case entry.Event == journal.Exported:
			h.Deletes = entry.Deletes
		case entry.Error != "":
			h.Stops = append(h.Stops, entry)
		}
		h.Sound, h.Tried = h.Sound+sound(entry.Paths), h.Tried+len(entry.Paths)
	}
	for _, step := range run.Steps {
		c := change{Step: step}
		first := func(event string) (journal.Entry, bool) {
			i := slices.IndexFunc(run.Journal, func(e journal.Entry) bool { return e.Node == "" && e.Step == step.Name && e.Event == event })
			if i < 0 {
				return journal.Entry{}, false
			}
			return run.Journal[i], true
		}
		started, here := first("started")
		if done, found := first("done"); here && found {
			c.Took = done.At.Sub(started.At)
		} else if step.Progress == "done" || !here {
			h.Partial = true
		}
		c.Began = started.At
		h.Changes = append(h.Changes, c)
	}
	return h
}

func sound(paths []probe.Result) (count int) {
	for _, path := range paths {
		if path.OK {
			count++
		}
	}
	return count
}
