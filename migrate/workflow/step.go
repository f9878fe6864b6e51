// Package workflow runs a procedure: lists of steps, one for each phase of a run. It records each step before and after
// it acts, so that a run can be killed at any instant and then resumed or undone. It knows nothing about networks.
package workflow

import (
	"context"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/state"
)

// An Action changes the cluster. It must be safe to repeat, also after it or its undo was cut short.
type Action func(context.Context) error

// A Check looks at the cluster to tell whether a finished step is still in force. It must be cheap.
type Check func(context.Context) (bool, error)

// A Selection returns the objects that a step is about to delete.
type Selection func(context.Context) ([]kube.Query, error)

// Step is one named change to the cluster. Make one with NewStep.
type Step struct {
	// Name is stored in the records of runs, so a released name never changes.
	Name string
	// Summary says in one line what the step does.
	Summary string

	actions    []Action
	checks     []Check
	selections []Selection
	// undo holds the step that takes this one back, if there is one.
	undo Steps
	// everyCommand is true of a step that each command runs again, although it is done.
	everyCommand bool
	// headStart is the part of the step's work that may be done before its turn, or nil.
	headStart Action
	// beside holds the later steps whose head starts run during this step.
	beside Steps
}

// NewStep returns a step that runs once, and leaves nothing to undo.
func NewStep(name, summary string, do Action) Step {
	return Step{Name: name, Summary: summary, actions: []Action{do}}
}

// UndoneBy gives the step an undo, which a rollback runs if the step has begun.
func (s Step) UndoneBy(summary string, undo Action, deletes ...Selection) Step {
	s.undo = Steps{NewStep(state.UndoOf(s.Name), summary, undo).Deleting(deletes...)}
	return s
}

// CheckedBy has the step run again whenever the check finds that someone has undone its work.
func (s Step) CheckedBy(checks ...Check) Step {
	s.checks = checks
	return s
}

// InEveryCommand has the step run again each time that the run is resumed.
func (s Step) InEveryCommand() Step {
	s.everyCommand = true
	return s
}

// Deleting says what the step deletes, so that it can be listed and saved first.
func (s Step) Deleting(selections ...Selection) Step {
	s.selections = selections
	return s
}

// Needing puts actions before the step's own. They run whenever it does.
func (s Step) Needing(first ...Action) Step {
	s.actions = append(first[:len(first):len(first)], s.actions...)
	return s
}

// Do runs the step, and records nothing.
func (s Step) Do(ctx context.Context) error {
	for _, action := range s.actions {
		if err := action(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Holds reports whether the work of the step, once done, is still in force.
func (s Step) Holds(ctx context.Context) (bool, error) {
	for _, check := range s.checks {
		if holds, err := check(ctx); err != nil || !holds {
			return false, err
		}
	}
	return true, nil
}

// Undo returns the step that takes this one back, or none.
func (s Step) Undo() Steps { return s.undo }

// DeletesObjects reports whether the step has said what it deletes.
func (s Step) DeletesObjects() bool { return len(s.selections) > 0 }

// Deletes selects the objects that the step would delete now.
func (s Step) Deletes(ctx context.Context) ([]kube.Query, error) {
	var all []kube.Query
	for _, selection := range s.selections {
		queries, err := selection(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, queries...)
	}
	return all, nil
}
