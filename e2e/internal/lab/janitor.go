package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// A janitor removes a lab's cgroups and files when a pipe from this process closes.
// The kernel closes it however this process ends, so Close, Ctrl-C and SIGKILL all take the same path.
type janitor struct {
	cmd    *exec.Cmd
	pipe   io.Closer
	stderr bytes.Buffer
}

// startJanitor shares the lab's lock with the janitor, so that the next lab waits until this one is gone.
func startJanitor(dir string, held *os.File) (_ *janitor, err error) {
	j := &janitor{cmd: command(context.Background(), script("janitor.sh", dir, asset("scripts/remove-cgroups.sh"))...)}
	j.cmd.Stderr, j.cmd.ExtraFiles = &j.stderr, []*os.File{held}
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if j.pipe, err = j.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return j, j.cmd.Start()
}

func (j *janitor) sweep() error {
	if err := errors.Join(j.pipe.Close(), j.cmd.Wait()); err != nil {
		return fmt.Errorf("remove the lab: %w: %s", err, &j.stderr)
	}
	return nil
}
