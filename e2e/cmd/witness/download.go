//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"syscall"
	"time"
)

const (
	// streamRequest fills a request for a download. Any other is all zeros.
	streamRequest = 1
	// burst is how many replies a download gets in each interval.
	burst = 8
)

// download reads one stream, and sends nothing but acknowledgements, until the server leaves or the stream is cut.
// Each burst counts as a request.
func (c *client) download(ctx context.Context, f flow) {
	sent := time.Now()
	s, err := open(syscall.SOCK_STREAM, 0, f.target)
	defer s.close()
	if err == nil {
		_, err = s.handshake()
	}
	if err == nil {
		err = s.send(bytes.Repeat([]byte{streamRequest}, messageSize))
	}
	var last reply
	for received := make([]byte, burst*messageSize); err == nil && !last.Leaving && ctx.Err() == nil; sent = time.Now() {
		if err = s.receive(received, len(received)); err == nil {
			err = json.Unmarshal(received[len(received)-messageSize:], &last)
		}
		if err == nil {
			c.judge(sent, f, nil)
		}
	}
	if err != nil {
		c.judge(sent, f, fmt.Errorf("%s: %w", s, err))
	}
}
