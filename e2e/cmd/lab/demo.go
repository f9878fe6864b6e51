package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic"
)

func demo(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("demo", flag.ExitOnError)
	options := clusterFlags(flags)
	path := flags.String("migrate", "", "the migrate program")
	if err := parse(flags, args); err != nil {
		return err
	}
	program, err := exec.LookPath(*path)
	if err != nil {
		return fmt.Errorf("-migrate must name the built program: %w", err)
	}
	return withLab(ctx, *options, func(ctx context.Context, l *lab.Lab) error {
		witness, err := startTraffic(ctx, l)
		if err != nil {
			return err
		}
		defer witness.Stop()
		for _, step := range [][]string{
			{"start", "--from", "calico", "--to", "cilium", "--yes", "--chart", l.Kit.Chart, "--values", l.Kit.Values},
			{"cleanup", "--yes"},
		} {
			if err := show(ctx, l, witness, program, step); ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				return withEvidence(ctx, witness, fmt.Errorf("migrate %s: %w", step[0], err))
			}
		}
		witness.Stop()
		fmt.Println()
		return errors.Join(report(ctx, witness), witness.CheckHostPort(ctx))
	})
}

// show runs one command of the product, and prints the witness's count between its lines.
func show(ctx context.Context, l *lab.Lab, witness *traffic.Witness, program string, args []string) error {
	fmt.Printf("\n$ migrate %s\n", strings.Join(args, " "))
	cmd := l.Command(ctx, program, args...)
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+filepath.Join(l.Dir, "state")) // so that the state file goes with the lab
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(20 * time.Second):
			fmt.Println("witness:", witness.Tally().Summary())
		}
	}
}
