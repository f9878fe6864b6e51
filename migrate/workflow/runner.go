package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/looplab/fsm"
	"github.com/rs/zerolog"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/manual"
	"example.com/cni-migrate/state"
)

// recordingTime is how long a command that is ending may take to record why.
const recordingTime = 5 * time.Second

// Store keeps a run's record.
type Store interface {
	// Save stores the record as it stands after an event.
	Save(ctx context.Context, record *state.Record, event string) error
	// Note adds to the journal alone.
	Note(context.Context, *state.Record, journal.Entry)
	PauseRequested(context.Context) (bool, error)
}

// Server knows when the API server is away.
type Server interface {
	ServerAway() bool
	AwaitServer(context.Context) error
}

// Runner takes a run toward its goal. The caller must hold the Lease.
type Runner struct {
	Record    *state.Record
	Procedure Procedure
	Store     Store
	Server    Server
	// First run once the command has recorded that it is at work, before any step.
	First []Action

	machine *fsm.FSM
	// headStarts holds the outcome of each, by the name of its step.
	headStarts map[string]error
}

// Run returns nil if the run has reached its goal, has paused because the user asked for that, or is left to another process.
// Otherwise it records why the run has stopped, and returns that with the command to run next.
func (r *Runner) Run(ctx context.Context) error {
	r.machine = newMachine(r.Record.Phase, fsm.Callbacks{"before_event": r.storePhase, "enter_state": r.runPhase}, r.Record.Goal)
	r.headStarts = map[string]error{}
	err := r.advance(ctx)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if errors.Is(err, ErrLeft) {
		return nil
	}
	if r.Record.Phase == state.NotStarted {
		return fmt.Errorf("record the run: %w; then repeat the command", err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordingTime)
	defer cancel()
	return r.stop(ctx, err)
}

func (r *Runner) advance(ctx context.Context) error {
	record := r.Record
	if record.Phase.Working() {
		// The record does not pass through the phase failed, since whoever watches it would take that for the end.
		r.machine.SetState(string(state.Failed))
		if !record.HandedOver() {
			r.Store.Note(ctx, record, journal.Entry{Step: record.Step, Event: string(state.Failed), Error: journal.Killed})
		}
	}
	record.Error, record.Step, record.ActionNeeded = "", "", nil
	for event := towardGoal(record); event != ""; _, event = r.Procedure.stepsOf(record) {
		switch event {
		case pause:
			record.Step, record.Returning, record.RollbackLimit = "", nil, state.Limit{}
			return ErrPaused
		case moved, cleanedUp, undone:
			record.Step, record.Limit, record.RollbackLimit = "", state.Limit{}, state.Limit{}
		}
		if err := r.fire(ctx, event); err != nil {
			return err
		}
	}
	return nil
}

// firing is the argument of each event. The library itself gets no context: with one that has ended, it would stay
// in mid-transition for good.
type firing struct {
	ctx context.Context
	err error
}

// fire stores the phase that the event leads to, enters it, and runs its steps.
func (r *Runner) fire(ctx context.Context, event Event) error {
	f := &firing{ctx: ctx}
	refusal := r.machine.Event(context.Background(), string(event), f)
	return cmp.Or(f.err, refusal)
}

// storePhase cancels the event unless its phase can be stored.
func (r *Runner) storePhase(_ context.Context, event *fsm.Event) {
	f := event.Args[0].(*firing)
	before := r.Record.Phase
	r.Record.Phase = state.Phase(event.Dst)
	if f.err = r.Store.Save(f.ctx, r.Record, event.Dst); f.err != nil {
		r.Record.Phase = before
		event.Cancel()
	}
}

func (r *Runner) runPhase(_ context.Context, event *fsm.Event) {
	if r.Record.Phase.Working() {
		f := event.Args[0].(*firing)
		f.err = r.runSteps(f.ctx)
	}
}

func (r *Runner) runSteps(ctx context.Context) error {
	first := Step{actions: r.First}
	r.First = nil
	if err := first.Do(ctx); err != nil {
		return err
	}
	steps, _ := r.Procedure.stepsOf(r.Record)
	for _, step := range steps {
		if err := r.runStep(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// runStep runs a step unless it is done and still holds. It records its intent before, and the outcome after.
func (r *Runner) runStep(ctx context.Context, step Step) error {
	r.Record.Step = step.Name
	if r.Record.Finished(step.Name) && !step.everyCommand {
		if holds, err := step.Holds(ctx); err != nil || holds {
			return err
		}
	}
	if err := PauseIfAsked(ctx, r.Store); err != nil {
		return err
	}
	ctx = Announce(ctx, step.Name, step.Summary)
	if err := r.headStarts[step.Name]; err != nil {
		return err
	}
	step = r.withHeadStarts(step)
	if err := r.storeProgress(ctx, state.Started); err != nil {
		return err
	}
	if err := r.outlastOutages(ctx, step.Do); err != nil {
		return err
	}
	return r.storeProgress(ctx, state.Done)
}

func (r *Runner) storeProgress(ctx context.Context, progress state.Progress) error {
	r.Record.Steps[r.Record.Step] = progress
	return r.Store.Save(ctx, r.Record, string(progress))
}

// outlastOutages starts a step again if it failed while the API server was away. Our own requests wait for the server,
// but Helm's have deadlines.
func (r *Runner) outlastOutages(ctx context.Context, do Action) error {
	for {
		err := do(ctx)
		_, needsUser := errors.AsType[ActionNeeded](err)
		if err == nil || needsUser || errors.Is(err, ErrPaused) || !r.Server.ServerAway() {
			return err
		}
		if err := r.Server.AwaitServer(ctx); err != nil {
			return err
		}
	}
}

// stop records a pause or a failure, and returns what the command should report.
func (r *Runner) stop(ctx context.Context, cause error) error {
	record := r.Record
	if action, needed := errors.AsType[ActionNeeded](cause); needed {
		record.ActionNeeded = &state.Action{Text: action.Text, Code: action.Code}
		if cause = r.fire(ctx, pause); cause == nil {
			return Waiting(record)
		}
		record.ActionNeeded = nil
	}
	if errors.Is(cause, ErrPaused) {
		limit := *record.ActiveLimit()
		if reached, atLimit := errors.AsType[LimitReached](cause); atLimit {
			*record.ActiveLimit() = reached.Left
		}
		if cause = r.fire(ctx, pause); cause == nil {
			return nil
		}
		*record.ActiveLimit() = limit
	}
	if record.Step != "" {
		cause = fmt.Errorf("%s: %w", record.Step, cause)
	}
	record.Error = cause.Error()
	if err := r.fire(ctx, fail); err != nil {
		zerolog.Ctx(ctx).Debug().Err(err).Msg("could not record the failure")
	}
	return Failure(record, cause)
}

// Failure returns the error of a run that has failed, with the ways on.
func Failure(record *state.Record, cause error) error {
	if record.Goal == state.Migrated {
		return fault.Failed("%w. Go on with %q, or back with \"migrate rollback\"", cause, resumeCommand(record))
	}
	return fault.Failed("%w. Go on with %q", cause, resumeCommand(record))
}

// Waiting returns the error of a run that is paused until the user has done something.
func Waiting(record *state.Record) error {
	return fault.Failed("%s: %w Then run %q", record.Step, ActionNeeded{manual.Note(*record.ActionNeeded)}, resumeCommand(record))
}

// PauseIfAsked returns ErrPaused if the user has run "migrate pause". Call it where a run may safely stop.
func PauseIfAsked(ctx context.Context, store Store) error {
	requested, err := store.PauseRequested(ctx)
	if err == nil && requested {
		return ErrPaused
	}
	return err
}

// Announce logs that a step begins, and returns a context whose log names it.
func Announce(ctx context.Context, name, summary string) context.Context {
	log := zerolog.Ctx(ctx).With().Str("step", name).Logger()
	log.Info().Msg(summary)
	return log.WithContext(ctx)
}
