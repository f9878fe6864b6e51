package kube

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	// firstReport keeps waits that end at once out of the log.
	firstReport = 4 * time.Second
	reportEvery = 15 * time.Second
	// recheck serves conditions that depend on the clock as well as on objects.
	recheck = 500 * time.Millisecond
)

// A Condition returns what is still awaited, as words that follow "waiting for", or "" when done.
type Condition func() (pending string, err error)

// Timeout is the error of a wait that made no progress.
type Timeout struct {
	Pending string
	After   time.Duration
}

func (t Timeout) Error() string {
	return fmt.Sprintf("gave up after %s of waiting for %s", t.After.Round(time.Second), t.Pending)
}

// signal wakes every waiter at each change.
type signal struct {
	mu sync.Mutex
	ch chan struct{}
}

func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

func (s *signal) handler() toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { s.fire() },
		UpdateFunc: func(_, _ any) { s.fire() },
		DeleteFunc: func(any) { s.fire() },
	}
}

// Until waits for a condition on the cached pods, nodes and budgets.
func (c *Cluster) Until(ctx context.Context, condition Condition) error {
	return c.until(ctx, &c.cache.changed, condition)
}

// Unless returns a context that ends, with the cause, as soon as happened is true of the cache.
func (c *Cluster) Unless(ctx context.Context, happened func() bool, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			change := c.cache.changed.next()
			if happened() {
				cancel(cause)
			}
			select {
			case <-ctx.Done():
				return
			case <-change:
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// until renews its deadline at each answer not heard before, so that a long rollout may go on while it
// advances, and one that flaps may not.
func (c *Cluster) until(ctx context.Context, changed *signal, condition Condition) error {
	heard := sets.New[string]()
	began := time.Now()
	progressed, report := began, began.Add(firstReport)
	ticker := time.NewTicker(recheck)
	defer ticker.Stop()
	for {
		change := changed.next()
		pending, err := condition()
		if err != nil || pending == "" {
			return err
		}
		now := time.Now()
		if !heard.Has(pending) {
			heard.Insert(pending)
			progressed = now
		}
		if stalled := now.Sub(progressed); stalled >= c.Patience {
			return Timeout{pending, stalled}
		}
		if now.After(report) {
			c.OnWait(ctx, fmt.Sprintf("%s, %s so far", pending, now.Sub(began).Round(time.Second)))
			report = now.Add(reportEvery)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-change:
		case <-ticker.C:
		}
	}
}

// Some names the first few of many things.
func Some(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Pending is a Condition's answer about a list of things: "" if it is empty, or else the format with
// its one verb filled in.
func Pending(format string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf(format, Some(names))
}
