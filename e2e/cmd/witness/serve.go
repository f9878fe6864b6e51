//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

const (
	// messageSize spans several packets each way, so that a wrong MTU shows.
	messageSize = 4000

	// A stopping server goes on until requests have ceased, since a busy node is slow to withdraw its endpoint.
	quiet     = 3 * time.Second
	maxLinger = 25 * time.Second
)

// A reply is sent as JSON, padded with spaces to messageSize.
type reply struct {
	Source  string
	Node    string // the server's
	Leaving bool   // asks the client of a held connection to go elsewhere
}

type server struct {
	leaving  atomic.Bool
	requests atomic.Int64
}

func serve(ctx context.Context) error {
	listener, err := net.Listen("tcp", fmt.Sprint(":", wire.Port))
	if err != nil {
		return err
	}
	var s server
	failed := make(chan error, 1)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				failed <- err
				return
			}
			go s.answer(conn)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		s.linger()
		return nil
	}
}

func (s *server) linger() {
	s.leaving.Store(true)
	var idle time.Duration
	for range maxLinger / interval {
		seen := s.requests.Load()
		time.Sleep(interval)
		if idle += interval; s.requests.Load() != seen {
			idle = 0
		}
		if idle >= quiet {
			return
		}
	}
}

// answer drops its errors: the client is the judge, and sees them too.
func (s *server) answer(conn net.Conn) {
	defer release(conn)
	source, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	for request := make([]byte, messageSize); ; {
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		for request[0] == streamRequest && s.reply(conn, source, burst) == nil {
			time.Sleep(interval)
		}
		if s.reply(conn, source, 1) != nil {
			return
		}
	}
}

func (s *server) reply(conn net.Conn, source string, times int) error {
	s.requests.Add(1)
	message, err := json.Marshal(reply{Source: source, Node: os.Getenv("NODE"), Leaving: s.leaving.Load()})
	if err == nil {
		_, err = conn.Write(bytes.Repeat(fmt.Appendf(nil, "%-*s", messageSize, message), times))
	}
	return err
}

func release(c io.Closer) { _ = c.Close() }
