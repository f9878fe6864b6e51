package migrate

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/cni-migrate/state"
)

func TestOrder(t *testing.T) {
	var names []string
	for _, node := range inOrder([]candidate{
		{name: "a", controlPlane: true}, {name: "b", busy: true}, {name: "d"}, {name: "c"},
		{name: "e", begun: true}, {name: "f", begun: true, held: true, controlPlane: true},
	}) {
		names = append(names, node.name)
	}
	if want := []string{"f", "e", "c", "d", "b", "a"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct {
		candidates, active []candidate
		cordoned           []string
		want               string
	}{
		"a node that is down is passed over":      {candidates: []candidate{{name: "a", down: true}, {name: "b"}}, want: "b"},
		"our cordon fills the window while down":  {candidates: []candidate{{name: "a", down: true, held: true}, {name: "b"}}, cordoned: []string{"a"}},
		"a node that we hold needs no new slot":   {candidates: []candidate{{name: "a"}, {name: "b", held: true}}, cordoned: []string{"b"}, want: "b"},
		"an active node counts before its cordon": {candidates: []candidate{{name: "a"}, {name: "b"}}, active: []candidate{{name: "a"}}},
		"another's cordon takes no slot":          {candidates: []candidate{{name: "b"}}, active: []candidate{{name: "a", withdrawn: true}}, want: "b"},
		"and needs none":                          {candidates: []candidate{{name: "b", withdrawn: true}}, active: []candidate{{name: "a"}}, want: "b"},
	} {
		if got, _ := choose(c.candidates, c.active, c.cordoned, 1); got.name != c.want {
			t.Errorf("%s: chose %q, want %q", name, got.name, c.want)
		}
	}
}

func TestWindowIsKeptAndFilled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		window := 1 + random.IntN(5)
		var left, active []candidate
		for i := range 1 + random.IntN(20) {
			left = append(left, candidate{name: fmt.Sprint(i), withdrawn: random.IntN(4) == 0, busy: random.IntN(3) == 0})
		}
		inService := func(nodes []candidate) int {
			return len(slices.DeleteFunc(slices.Clone(nodes), func(c candidate) bool { return c.withdrawn }))
		}
		for len(left) > 0 {
			for next, found := choose(left, active, nil, window); found; next, found = choose(left, active, nil, window) {
				active = append(active, next)
			}
			if got, want := inService(active), min(window, inService(left)); got != want {
				t.Fatalf("%d nodes are out with a window of %d, want %d", got, window, want)
			}
			done := active[random.IntN(len(active))]
			isDone := func(c candidate) bool { return c == done }
			left, active = slices.DeleteFunc(left, isDone), slices.DeleteFunc(active, isDone)
		}
	}
}

func TestMachineMovesOnlyOnceStored(t *testing.T) {
	phases, full := newMachine(runEvents(), string(state.Migrated)), errors.New("the disk is full")
	stored := 0
	store := func() error { stored++; return nil }
	if err := phases.enter(string(state.Cleaning), func() error { return full }); !errors.Is(err, full) || phases.Current() != string(state.Migrated) {
		t.Errorf("a failed write gave %v, and the phase %s", err, phases.Current())
	}
	if err := phases.enter(string(state.Complete), store); err == nil || stored != 0 {
		t.Error("the run went from migrated straight to complete")
	}
	if err := phases.enter(string(state.Cleaning), store); err != nil || stored != 1 || phases.Can("roll back") {
		t.Errorf("got %v after %d writes, in phase %s", err, stored, phases.Current())
	}
}
