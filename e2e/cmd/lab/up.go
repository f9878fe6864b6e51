package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic"
	"example.com/cni-migrate/internal/manual"
)

func up(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("up", flag.ExitOnError)
	options := clusterFlags(flags)
	withTraffic := flags.Bool("traffic", false, "run the witness")
	withVM := flags.Bool("vm", false, "add a node that is a virtual machine on the distribution's kernel")
	if err := parse(flags, args); err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	return withLab(ctx, *options, func(ctx context.Context, l *lab.Lab) error {
		if *withVM {
			if _, err := l.JoinVM(ctx); err != nil {
				return err
			}
		}
		if err := printAccess(ctx, l); err != nil {
			return err
		}
		if *withTraffic {
			return attend(ctx, l, signals)
		}
		fmt.Println("Ready. Ctrl-C removes the lab.")
		<-ctx.Done()
		return nil
	})
}

// printAccess also leaves what it prints in a file, for another shell to source.
func printAccess(ctx context.Context, l *lab.Lab) error {
	lines := []string{
		fmt.Sprintf("LAB_PID=%d", os.Getpid()),
		fmt.Sprintf("LAB_KUBECONFIG=%q", l.Kubeconfig),
		fmt.Sprintf("CHART=%q", l.Kit.Chart),
		fmt.Sprintf("VALUES=%q", l.Kit.Values),
		fmt.Sprintf(`hub() { %s "$@"; }`, l.HubShell()),
		fmt.Sprintf(`kubectl() { hub %q "$@"; }`, l.Kit.Programs["kubectl"]),
	}
	for _, node := range l.Nodes() {
		cmd, err := l.NodeCommand(ctx, node)
		if err != nil {
			return err
		}
		lines = append(lines, fmt.Sprintf(`%s() { %s "$@"; }`, node, manual.Command(cmd.Args...)))
	}
	path, text := filepath.Join(l.Dir, "env"), strings.Join(lines, "\n")+"\n"
	fmt.Printf("In another root shell, run \". %s\" to get these. \"hub COMMAND\" reaches the API server, \"n1 COMMAND\" runs on a node.\n\n%s\n", path, text)
	return os.WriteFile(path, []byte(text), 0o644)
}

func attend(ctx context.Context, l *lab.Lab, signals <-chan os.Signal) error {
	witness, err := startTraffic(ctx, l)
	if err != nil {
		return err
	}
	defer witness.Stop()
	fmt.Printf("Ready. \"kill -USR1 %d\" prints the tally, -USR2 resets it. Ctrl-C removes the lab.\n", os.Getpid())
	for {
		select {
		case <-ctx.Done():
			fmt.Println(witness.Tally())
			return nil
		case received := <-signals:
			if received == syscall.SIGUSR2 {
				witness.Reset()
				fmt.Println("The counts are at zero.")
			} else if err := report(ctx, witness); err != nil {
				fmt.Println(err)
			}
		}
	}
}

func startTraffic(ctx context.Context, l *lab.Lab) (*traffic.Witness, error) {
	fmt.Fprintln(os.Stderr, "lab: starting traffic")
	return traffic.Start(ctx, l)
}
