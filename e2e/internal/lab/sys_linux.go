package lab

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const threadNetns = "/proc/thread-self/ns/net"

// tiedToParent has a child killed when this process dies. Its own session keeps Ctrl-C from reaching it first.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

func newNetns() (*netns, error) {
	var ns netns
	err := excursion(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		ns.file, err = os.Open(threadNetns)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	ns.path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd())
	return &ns, nil
}

// do runs work inside the namespace. Sockets that it opens stay there.
func (ns *netns) do(work func() error) error {
	return excursion(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return work()
	})
}

// excursion lets work change the network namespace of its thread, and changes it back.
func excursion(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNetns)
	if err != nil {
		return err
	}
	defer release(home)
	before, err := home.Stat()
	if err != nil {
		return err
	}
	workErr := work()
	if after, err := os.Stat(threadNetns); err == nil && os.SameFile(before, after) {
		return workErr
	}
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(err) // any goroutine could be given this thread next
	}
	return workErr
}
