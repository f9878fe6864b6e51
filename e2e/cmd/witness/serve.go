//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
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
	Leaving bool // asks the client of a held connection to go elsewhere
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
	for {
		if _, err := io.CopyN(io.Discard, conn, messageSize); err != nil {
			return
		}
		s.requests.Add(1)
		message, err := json.Marshal(reply{Source: source, Leaving: s.leaving.Load()})
		if err != nil {
			return
		}
		if _, err := fmt.Fprintf(conn, "%-*s", messageSize, message); err != nil {
			return
		}
	}
}

func release(c io.Closer) { _ = c.Close() }
