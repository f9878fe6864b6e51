//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long an answer may take, counting only time in which this process ran.
const patience = 15 * time.Second

// A socket is used without the net package, whose timeouts go by the wall clock and so blame the network for a
// process that was not scheduled. Here a timer only prompts another look at what the kernel knows.
type socket struct {
	fd     int
	file   *os.File
	target netip.AddrPort
}

// open leaves the choice of the source port to the kernel if it is 0.
func open(kind int, port uint16, target netip.AddrPort) (*socket, error) {
	family, anywhere := unix.AF_INET, netip.IPv4Unspecified()
	if target.Addr().Is6() {
		family, anywhere = unix.AF_INET6, netip.IPv6Unspecified()
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if port != 0 {
		err = unix.Bind(fd, sockaddr(netip.AddrPortFrom(anywhere, port)))
	}
	if err == nil {
		err = unix.Connect(fd, sockaddr(target))
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return nil, errors.Join(fmt.Errorf("connect to %s: %w", target, err), unix.Close(fd))
	}
	return &socket{fd: fd, file: os.NewFile(uintptr(fd), "socket"), target: target}, nil
}

func sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

func (s *socket) close() {
	if s != nil {
		release(s.file)
	}
}

// String gives both ends, by which the packet can be found in a drop trace.
func (s *socket) String() string {
	if s == nil {
		return "no socket"
	}
	switch local, _ := unix.Getsockname(s.fd); local := local.(type) {
	case *unix.SockaddrInet4:
		return fmt.Sprintf("%s:%d to %s", netip.AddrFrom4(local.Addr), local.Port, s.target)
	case *unix.SockaddrInet6:
		return fmt.Sprintf("[%s]:%d to %s", netip.AddrFrom16(local.Addr), local.Port, s.target)
	}
	return "to " + s.target.String()
}

// until calls done at each event on the socket, and at each interval, until it returns true.
// It counts intervals, not time, so a stall of any length uses up only one.
func (s *socket) until(event func(syscall.RawConn, func(uintptr) bool) error, done func() bool) error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	for range patience / interval {
		if err := s.file.SetDeadline(time.Now().Add(interval)); err != nil {
			return err
		}
		if err := event(raw, func(uintptr) bool { return done() }); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return fmt.Errorf("no answer in %s", patience)
}

// receive fills buffer with at least enough bytes.
func (s *socket) receive(buffer []byte, enough int) error {
	var have int
	var readErr error
	err := s.until(syscall.RawConn.Read, func() bool {
		for have < enough && readErr == nil {
			switch n, err := unix.Read(s.fd, buffer[have:]); {
			case errors.Is(err, unix.EAGAIN):
				return false
			case err != nil:
				readErr = err
			case n == 0:
				readErr = io.ErrUnexpectedEOF
			default:
				have += n
			}
		}
		return true
	})
	return errors.Join(err, readErr)
}

// send never has to wait, since a message is far smaller than the socket's buffer.
func (s *socket) send(message []byte) error {
	return unix.Send(s.fd, message, unix.MSG_NOSIGNAL)
}
