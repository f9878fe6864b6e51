//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	dnsHeader   = "\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" // id 1, recursion desired, one question
	dnsQuestion = "\x0akubernetes\x07default\x03svc\x07cluster\x05local\x00" + "\x00\x01\x00\x01"
)

// Queries take their source ports in turn. Cilium holds a UDP flow to its backend for a minute, even once that is
// terminating, so a port that the kernel happened to pick twice would send a query to a server that has exited.
const (
	firstPort = 10000
	ports     = 20000
)

var queries atomic.Uint32

// resolve asks once. A resolver would ask again, and so hide a dropped packet; this way a starved server answers
// late, and a dropped query never.
func resolve(server netip.AddrPort) error {
	return resolveFrom(uint16(firstPort+queries.Add(1)%ports), server)
}

// pester asks 250 times a second for ten seconds, from ports that resolve does not use. Every query must be answered.
func pester(target string) error {
	server, err := netip.ParseAddrPort(target)
	if err != nil {
		return err
	}
	failures, ticks := make([]error, 2500), time.Tick(4*time.Millisecond)
	var all sync.WaitGroup
	for i := range failures {
		<-ticks
		all.Go(func() { failures[i] = resolveFrom(uint16(firstPort+ports+i), server) })
	}
	all.Wait()
	return errors.Join(failures...)
}

func resolveFrom(port uint16, server netip.AddrPort) error {
	s, err := open(syscall.SOCK_DGRAM, port, server)
	if err != nil {
		return err
	}
	defer s.close()
	answer := make([]byte, 512)
	if err = s.send([]byte(dnsHeader + dnsQuestion)); err == nil {
		err = s.receive(answer, len(dnsHeader))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s, err)
	}
	if code, records := answer[3]&0x0f, binary.BigEndian.Uint16(answer[6:]); code != 0 || records == 0 {
		return fmt.Errorf("%s: response code %d with %d records", s, code, records)
	}
	return nil
}
