// Package gate runs the user's own health check.
package gate

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

// Command returns a check that gives a line to the shell. The node's name reaches it only in MIGRATE_NODE.
// Its errors are stored, so they hold neither the line nor what it printed, which goes to the log alone.
func Command(line string, patience time.Duration) func(ctx context.Context, node string) error {
	return func(ctx context.Context, node string) error {
		ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it did not end within %s", patience))
		defer cancel()
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
		cmd.Env = append(os.Environ(), "MIGRATE_NODE="+node)
		// Its children must end with it.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		cmd.WaitDelay = time.Second
		printed, printer := io.Pipe()
		cmd.Stdout, cmd.Stderr = printer, printer
		logged := make(chan struct{})
		go func() {
			defer close(logged)
			relay(ctx, printed)
		}()
		err := cmd.Run()
		_ = printer.Close()
		<-logged
		// A child that it left behind with its output open is no failure.
		if cmd.ProcessState != nil && cmd.ProcessState.Success() {
			return nil
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
}

func relay(ctx context.Context, printed io.Reader) {
	for lines := bufio.NewReader(printed); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
			zerolog.Ctx(ctx).Info().Bool("output", true).Msgf("gate: %s", line)
		}
	}
}
