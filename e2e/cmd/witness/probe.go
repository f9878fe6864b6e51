//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

const (
	interval = 200 * time.Millisecond
	late     = time.Second
)

type flow struct {
	kind   wire.Kind
	target netip.AddrPort
	// list, if set, is a file that names the targets of the moment, one to a line.
	list string
}

type client struct {
	name      string
	addresses []string
	born      time.Time
	records   *os.File
}

// probe holds a lock on its file until its last attempt has a verdict, which tells a reader when the file is whole.
func probe(ctx context.Context, dir, name, addresses string, specs []string) error {
	flows, err := parseFlows(specs)
	if err != nil {
		return err
	}
	records, err := os.OpenFile(filepath.Join(dir, name+".jsonl"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(records.Fd()), syscall.LOCK_SH); err != nil {
		return err
	}
	c := &client{name: name, addresses: strings.Split(addresses, ","), born: time.Now(), records: records}
	running, stop := context.WithCancel(ctx)
	var attempts sync.WaitGroup
	for _, f := range flows {
		attempts.Go(func() { c.follow(running, f, &attempts) })
	}
	c.watchClock(running, filepath.Join(dir, wire.StopFile))
	stop()
	attempts.Wait()
	err = records.Close()
	<-ctx.Done() // the kubelet would restart a client that exited
	return err
}

func parseFlows(specs []string) ([]flow, error) {
	var flows []flow
	for _, spec := range specs {
		kind, address, _ := strings.Cut(spec, "=")
		target, err := netip.ParseAddrPort(address)
		f, known := flow{kind: wire.Kind(kind), target: target}, slices.Concat(wire.Kinds(), wire.RoutedKinds(), wire.StockKinds())
		if list, listed := strings.CutPrefix(address, "@"); listed {
			f.list, err = list, nil
		}
		if err != nil || !slices.Contains(known, f.kind.Base()) {
			return nil, fmt.Errorf("bad flow %q; want one of %v, then =, then an address and port, or @FILE", spec, known)
		}
		flows = append(flows, f)
	}
	return flows, nil
}

// watchClock records the gaps in which this process did not run, until it is told to stop.
func (c *client) watchClock(ctx context.Context, stopFile string) {
	previous := time.Now()
	everyTick(ctx, interval, func() bool {
		now := time.Now()
		if gap := now.Sub(previous); gap > late {
			c.record(now, "", wire.Stalled, gap.String())
		}
		previous = now
		_, err := os.Stat(stopFile)
		return err != nil
	})
}

func everyTick(ctx context.Context, pace time.Duration, step func() (more bool)) {
	ticker := time.NewTicker(pace)
	defer ticker.Stop()
	for ctx.Err() == nil && step() {
		<-ticker.C
	}
}

// follow does not let an attempt wait for the one before, so that the count of losses measures the length of a gap.
func (c *client) follow(ctx context.Context, f flow, attempts *sync.WaitGroup) {
	if f.kind == wire.Download {
		everyTick(ctx, interval, func() bool {
			c.download(ctx, f)
			return true
		})
		return
	}
	var held *socket
	// Two families share the rate of one, or the witness would starve what it judges.
	everyTick(ctx, interval*time.Duration(len(c.addresses)), func() bool {
		if f.kind.Base() == wire.Held {
			held = c.request(f, held)
			return true
		}
		for _, now := range f.current() {
			attempts.Go(func() { c.attempt(now) })
		}
		return true
	})
	held.close()
}

func (f flow) current() (flows []flow) {
	if f.list == "" {
		return []flow{f}
	}
	text, _ := os.ReadFile(f.list) // a kind that is never tried fails the tally
	for line := range strings.FieldsSeq(string(text)) {
		flows = append(flows, flow{kind: f.kind, target: netip.MustParseAddrPort(line)})
	}
	return flows
}

func (c *client) attempt(f flow) {
	sent := time.Now()
	switch {
	case f.kind.Base() == wire.DNS || f.kind == wire.CachedDNS:
		c.judge(sent, f, resolve(f.target))
	case f.kind.Forbidden():
		c.trespass(sent, f)
	default:
		c.request(f, nil).close()
	}
}

func (c *client) trespass(sent time.Time, f flow) {
	s, err := open(syscall.SOCK_STREAM, 0, f.target)
	if err != nil {
		log.Print(err) // nothing was sent, so there is nothing to judge
		return
	}
	defer s.close()
	if connected, _ := s.handshake(); connected {
		c.record(sent, f.kind, wire.Passed, s.String())
	} else {
		c.record(sent, f.kind, wire.OK, "")
	}
}

// request makes one exchange, on a new connection if s is nil. It returns the connection if that can be used again.
func (c *client) request(f flow, s *socket) *socket {
	sent := time.Now()
	var answer reply
	var err error
	if s == nil {
		if s, err = open(syscall.SOCK_STREAM, 0, f.target); err == nil {
			_, err = s.handshake()
		}
	}
	if err == nil {
		answer, err = s.exchange()
	}
	switch {
	case err != nil:
		c.judge(sent, f, fmt.Errorf("%s: %w", s, err))
	case f.kind.KeepsSource() && !slices.Contains(c.addresses, answer.Source):
		c.record(sent, f.kind, wire.Rewritten, fmt.Sprintf("%s: seen as %s", s, answer.Source))
	default:
		c.judge(sent, f, nil)
	}
	if err != nil || answer.Leaving {
		s.close()
		return nil
	}
	return s
}

func (c *client) judge(sent time.Time, f flow, err error) {
	switch took := time.Since(sent); {
	case err != nil:
		c.record(sent, f.kind, wire.Lost, err.Error())
	case took > late:
		c.record(sent, f.kind, wire.Starved, took.String())
	default:
		c.record(sent, f.kind, wire.OK, "")
	}
}

func (c *client) record(sent time.Time, kind wire.Kind, verdict wire.Verdict, detail string) {
	record := wire.Record{Sent: sent, Age: sent.Sub(c.born), Client: c.name, Kind: kind, Verdict: verdict, Detail: detail}
	if err := json.NewEncoder(c.records).Encode(record); err != nil {
		log.Fatal(err) // a witness that cannot report must not seem to be at work
	}
}
