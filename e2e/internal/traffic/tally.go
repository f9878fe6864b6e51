package traffic

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// youth is how long a new pod's losses are counted apart: any network plugin needs a moment to tell other nodes of it.
const youth = 2 * time.Second

// Counts are the outcomes of a set of attempts.
type Counts struct {
	Allowed   int // allowed requests sent
	Lost      int // of those, lost between running pods
	LostYoung int // of those, lost in the client's first 2 seconds; not part of Lost
	Rewritten int // of those, seen by the server with another source address
	Forbidden int // forbidden connections tried
	Passed    int // of those, let through
	Starved   int // late answers and stalled clients, which say that the machine is busy and nothing of the network
}

func (c *Counts) add(r wire.Record) {
	switch {
	case r.Verdict == wire.Stalled:
	case r.Kind.Forbidden():
		c.Forbidden++
	default:
		c.Allowed++
	}
	switch r.Verdict {
	case wire.Lost:
		if r.Age < youth {
			c.LostYoung++
		} else {
			c.Lost++
		}
	case wire.Rewritten:
		c.Rewritten++
	case wire.Passed:
		c.Passed++
	case wire.Starved, wire.Stalled:
		c.Starved++
	case wire.OK:
	}
}

// Summary gives the counts in one line.
func (c Counts) Summary() string {
	return fmt.Sprintf("lost %d of %d allowed (and %d in a new pod's first %s), %d rewritten, passed %d of %d forbidden, %d starved",
		c.Lost, c.Allowed, c.LostYoung, youth, c.Rewritten, c.Passed, c.Forbidden, c.Starved)
}

// A Tally is the count of all attempts since the last Reset, in all and by kind.
type Tally struct {
	Counts
	Kinds map[wire.Kind]Counts

	expected []wire.Kind // nil stands for wire.Kinds
	unread   error       // why some records are missing
}

func (t *Tally) add(r wire.Record) {
	t.Counts.add(r)
	if t.Kinds == nil {
		t.Kinds = map[wire.Kind]Counts{}
	}
	if r.Verdict != wire.Stalled {
		kind := t.Kinds[r.Kind]
		kind.add(r)
		t.Kinds[r.Kind] = kind
	}
}

func (t Tally) kinds() []wire.Kind {
	if t.expected == nil {
		return wire.Kinds()
	}
	return t.expected
}

// String gives a line per kind, and then the summary.
func (t Tally) String() string {
	lines := []string{"kind               tried   lost  young  rewritten  passed  starved"}
	for _, kind := range t.kinds() {
		c := t.Kinds[kind]
		lines = append(lines, fmt.Sprintf("%-16s %7d %6d %6d %10d %7d %8d",
			kind, c.Allowed+c.Forbidden, c.Lost, c.LostYoung, c.Rewritten, c.Passed, c.Starved))
	}
	return strings.Join(append(lines, t.Summary()), "\n")
}

// Err is nil only if every kind was tried, and none was lost between running pods, rewritten, or let through.
func (t Tally) Err() error {
	problems := []error{t.unread}
	for _, kind := range t.kinds() {
		switch c := t.Kinds[kind]; {
		case c.Allowed+c.Forbidden == 0:
			problems = append(problems, fmt.Errorf("%s: never tried", kind))
		case c.Passed > 0:
			problems = append(problems, fmt.Errorf("%s: %d of %d passed", kind, c.Passed, c.Forbidden))
		case c.Lost+c.Rewritten > 0:
			problems = append(problems, fmt.Errorf("%s: %d lost and %d rewritten of %d", kind, c.Lost, c.Rewritten, c.Allowed))
		}
	}
	return errors.Join(problems...)
}
