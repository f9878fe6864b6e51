package report

import (
	"cmp"
	"slices"
	"time"

	"example.com/cni-migrate/internal/journal"
	"example.com/cni-migrate/internal/probe"
)

// timeline has a lane for each node, all on one clock.
type timeline struct {
	First, Last time.Time
	Lanes       []*lane
	// States are those that some lane shows.
	States []string
}

type lane struct {
	Node
	Spans         []span
	Busy          time.Duration
	Verifications []verification
	Sound, Tried  int
}

// span is a node's time in one state. Left and Width are percentages of the timeline.
type span struct {
	State       string
	At          time.Time
	Took        time.Duration
	Left, Width float64
}

type verification struct {
	At    time.Time
	Paths []probe.Result
}

func timelineOf(run Run) (t timeline) {
	lanes := map[string]*lane{}
	add := func(node Node) {
		lanes[node.Name] = &lane{Node: node}
		t.Lanes = append(t.Lanes, lanes[node.Name])
	}
	for _, node := range run.Nodes {
		add(node)
	}
	for _, entry := range run.Journal {
		if entry.Node == "" {
			continue
		}
		if lanes[entry.Node] == nil {
			add(Node{entry.Node, "gone"})
		}
		if lanes[entry.Node].note(entry, run.Resting); entry.Event != journal.Verified {
			t.First, t.Last = cmp.Or(t.First, entry.At), entry.At
		}
	}
	whole := float64(max(t.Last.Sub(t.First), time.Second))
	for _, l := range t.Lanes {
		for i, s := range l.Spans {
			l.Spans[i].Left, l.Spans[i].Width = 100*float64(s.At.Sub(t.First))/whole, 100*float64(s.Took)/whole
			if s.Took > 0 && !slices.Contains(t.States, s.State) {
				t.States = append(t.States, s.State)
			}
		}
	}
	slices.SortStableFunc(t.Lanes, func(a, b *lane) int { return a.ended(t.Last).Compare(b.ended(t.Last)) })
	return t
}

func (l *lane) note(entry journal.Entry, resting []string) {
	if entry.Event == journal.Verified {
		l.Verifications = append(l.Verifications, verification{entry.At, entry.Paths})
		l.Sound, l.Tried = l.Sound+sound(entry.Paths), l.Tried+len(entry.Paths)
		return
	}
	if len(l.Spans) > 0 {
		last := &l.Spans[len(l.Spans)-1]
		if last.State == entry.Event {
			return
		} else if !slices.Contains(resting, last.State) {
			last.Took = entry.At.Sub(last.At)
			l.Busy += last.Took
		}
	}
	l.Spans = append(l.Spans, span{State: entry.Event, At: entry.At})
}

// ended puts a node that was never touched after all others.
func (l *lane) ended(last time.Time) time.Time {
	if len(l.Spans) == 0 {
		return last.Add(time.Second)
	}
	return l.Spans[len(l.Spans)-1].At
}
