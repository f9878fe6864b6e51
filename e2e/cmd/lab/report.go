package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"example.com/cni-migrate/e2e/internal/traffic"
)

// report prints the witness's counts. If they show a failure, it saves the evidence and returns the failure.
func report(ctx context.Context, witness *traffic.Witness) error {
	tally, moves := witness.Tally(), witness.Moves()
	var created []string
	for _, name := range slices.Sorted(maps.Keys(moves)) {
		created = append(created, fmt.Sprintf("%s %d/%d", name, moves[name].Created, moves[name].Replicas))
	}
	fmt.Printf("%s\nnew pods/replicas: %s\n", tally, strings.Join(created, ", "))
	if err := tally.Err(); err != nil {
		return withEvidence(ctx, witness, err)
	}
	return nil
}

func withEvidence(ctx context.Context, witness *traffic.Witness, failure error) error {
	dir, err := os.MkdirTemp("", "lab-evidence-")
	if err != nil {
		return errors.Join(failure, err)
	}
	return errors.Join(fmt.Errorf("%w\nthe evidence is in %s", failure, dir), witness.SaveEvidence(ctx, dir))
}
