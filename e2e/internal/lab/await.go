package lab

import (
	"context"
	"fmt"
	"io"
	"time"
)

// Await polls until ready returns nil. If patience runs out, the error holds the last reason it gave.
func Await(ctx context.Context, what string, patience time.Duration, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("not within %s", patience))
	defer cancel()
	var last error
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w: %w", what, context.Cause(ctx), last)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// announce runs work and keeps saying so, because a silent build of several minutes looks like a hang.
func announce(progress io.Writer, what string, work func() error) error {
	began := time.Now()
	say(progress, "%s", what)
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			return nil
		case <-time.After(15 * time.Second):
			say(progress, "still %s (%s)", what, time.Since(began).Round(time.Second))
		}
	}
}

func say(progress io.Writer, format string, args ...any) {
	if progress != nil {
		_, _ = fmt.Fprintf(progress, "lab: "+format+"\n", args...) // nobody listening is no reason to stop
	}
}
