//go:build !linux

package lab

import (
	"errors"
	"syscall"
)

// tiedToParent leaves the child in this process group, so that Ctrl-C at least reaches it.
func tiedToParent() *syscall.SysProcAttr { return nil }

func newNetns() (*netns, error) { return nil, errors.ErrUnsupported }

func (*netns) do(func() error) error { return errors.ErrUnsupported }
