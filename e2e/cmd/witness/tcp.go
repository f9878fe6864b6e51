//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// synRetry is just under the time after which TCP repeats a SYN or a SYN-ACK.
const synRetry = 900 * time.Millisecond

func (s *socket) info() (*unix.TCPInfo, error) {
	return unix.GetsockoptTCPInfo(s.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
}

// handshake fails if the connection did not open at the first try, though it may have opened at a later one.
// The two kernels shake hands with no help from either process, so a second try means a dropped packet.
func (s *socket) handshake() (connected bool, err error) {
	var info *unix.TCPInfo
	var infoErr error
	err = s.until(syscall.RawConn.Write, func() bool {
		info, infoErr = s.info()
		return infoErr != nil || info.State != unix.BPF_TCP_SYN_SENT || info.Total_retrans > 0
	})
	if err := errors.Join(err, infoErr); err != nil {
		return false, err
	}
	if info.State == unix.BPF_TCP_CLOSE {
		reason, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR)
		return false, errors.Join(unix.Errno(reason), err)
	}
	connected = info.State != unix.BPF_TCP_SYN_SENT
	if info.Total_retrans > 0 || time.Duration(info.Rtt)*time.Microsecond > synRetry {
		return connected, errors.New("the first SYN got no answer")
	}
	return connected, nil
}

// exchange sends a request and reads the reply.
func (s *socket) exchange() (answer reply, err error) {
	began := time.Now()
	before, err := s.info()
	if err != nil {
		return answer, err
	}
	message := make([]byte, messageSize)
	if err := s.send(message); err != nil {
		return answer, err
	}
	if err := s.receive(message, messageSize); err != nil {
		return answer, err
	}
	after, err := s.info()
	if err != nil {
		return answer, err
	}
	// One retransmission proves nothing: a tail loss probe also goes out when a slow server merely delays its ACK.
	if resent, took := after.Total_retrans-before.Total_retrans, time.Since(began); resent > 1 && took > late {
		return answer, fmt.Errorf("stuck for %s, with %d retransmissions", took, resent)
	}
	err = json.Unmarshal(message, &answer)
	return answer, err
}
