package workflow

import (
	"context"
	"slices"
	"sync"

	"example.com/cni-migrate/state"
)

// WithHeadStart names a part of the step's work that depends on little before it. It must not change the run's record.
// The step still does all of its work at its turn, and then finds that part done.
func (s Step) WithHeadStart(part Action) Step {
	s.headStart = part
	return s
}

// Beside has the runner give later steps their head starts during this step's own action, once what that needs is done.
func (s Step) Beside(later ...Step) Step {
	s.beside = later
	return s
}

// withHeadStarts marks the steps beside this one as started, so that a rollback undoes them, and returns the step with their
// head starts. One that fails stops the run at its own step's turn, where that would have failed anyway.
func (r *Runner) withHeadStarts(step Step) Step {
	early := slices.DeleteFunc(slices.Clone(step.beside), func(later Step) bool { return r.Record.Finished(later.Name) })
	for _, later := range early {
		r.Record.Steps[later.Name] = state.Started
	}
	last := len(step.actions) - 1
	own := step.actions[last]
	step.actions = append(step.actions[:last:last], func(ctx context.Context) error {
		var running sync.WaitGroup
		errs := make([]error, len(early))
		for i, later := range early {
			running.Go(func() { errs[i] = r.outlastOutages(ctx, later.headStart) })
		}
		err := own(ctx)
		running.Wait()
		for i, later := range early {
			r.headStarts[later.Name] = errs[i]
		}
		return err
	})
	return step
}
