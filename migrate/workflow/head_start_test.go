package workflow

import (
	"context"
	"errors"
	"strings"
	"testing"

	"example.com/cni-migrate/state"
)

func TestHeadStarts(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		done string
		errs map[string]error
		// want is what happens in a command that goes forward, and then in a rollback.
		want, err string
	}{
		"one runs during the step beside it, and its step whole at its turn": {
			want: "[preparing] check early pin between install [moving] [migrated] [rolling-back] uninstall unpin [rolled-back]",
		},
		"a rollback undoes it although its step had no turn": {
			errs: map[string]error{"pin": broken}, err: "pin: broken",
			want: "[preparing] check early pin [failed] [rolling-back] uninstall unpin [rolled-back]",
		},
		"its failure is its own step's": {
			errs: map[string]error{"early": broken}, err: "install: broken",
			want: "[preparing] check early pin between [failed] [rolling-back] uninstall unpin [rolled-back]",
		},
		"none runs before its intent is stored": {
			errs: map[string]error{"started": broken}, err: "pin: broken",
			want: "[preparing] [failed] [rolling-back] uninstall unpin [rolled-back]",
		},
		"a step that is done gets none": {
			done: "install",
			want: "[preparing] check pin between [moving] [migrated] [rolling-back] uninstall unpin [rolled-back]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, record := &world{errs: c.errs}, recordIn(state.NotStarted, state.Migrated, c.done)
			earlyHasRun := make(chan struct{})
			if c.done != "" {
				close(earlyHasRun)
			}
			install := NewStep("install", "", w.action("install")).UndoneBy("", w.action("uninstall")).
				WithHeadStart(func(ctx context.Context) error {
					defer close(earlyHasRun)
					if !record.Begun("install") {
						t.Error("the head start was not recorded")
					}
					return w.action("early")(ctx)
				})
			pin := NewStep("pin", "", func(ctx context.Context) error {
				<-earlyHasRun
				return w.action("pin")(ctx)
			}).UndoneBy("", w.action("unpin")).Needing(w.action("check")).Beside(install)
			procedure := Procedure{Prepare: List(pin, NewStep("between", "", w.action("between")), install)}

			err := (&Runner{Record: record, Procedure: procedure, Store: w, Server: w}).Run(t.Context())
			if (err == nil) != (c.err == "") || err != nil && !strings.HasPrefix(err.Error(), c.err) {
				t.Errorf("got the error %v, want %q", err, c.err)
			}
			record.Goal = state.RolledBack
			err = (&Runner{Record: record, Procedure: procedure, Store: w, Server: w}).Run(t.Context())
			if got := strings.Join(w.log, " "); err != nil || got != c.want {
				t.Errorf("got  %s (%v)\nwant %s", got, err, c.want)
			}
		})
	}
}
