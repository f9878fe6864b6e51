//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// answerTime is long enough that a busy machine does not pass for a policy.
const answerTime = 6 * time.Second

// listen answers on each port, over TCP and UDP.
func listen(ctx context.Context, ports []string) error {
	for _, port := range ports {
		stream, streamErr := net.Listen("tcp4", ":"+port)
		packets, packetErr := net.ListenPacket("udp4", ":"+port)
		if err := errors.Join(streamErr, packetErr); err != nil {
			return err
		}
		go func() {
			for conn, err := stream.Accept(); err == nil; conn, err = stream.Accept() {
				_, _ = conn.Write([]byte{1})
				_ = conn.Close()
			}
		}()
		go func() {
			for {
				_, from, err := packets.ReadFrom(make([]byte, 1))
				if err != nil {
					return
				}
				_, _ = packets.WriteTo([]byte{1}, from)
			}
		}()
	}
	<-ctx.Done()
	return nil
}

// try prints those of the targets, each as tcp/ADDRESS:PORT or udp/ADDRESS:PORT, that answer.
func try(targets []string) {
	var all sync.WaitGroup
	for _, target := range targets {
		all.Go(func() {
			network, address, _ := strings.Cut(target, "/")
			deadline := time.Now().Add(answerTime)
			conn, err := (&net.Dialer{Deadline: deadline}).Dial(network, address)
			if err != nil {
				return
			}
			defer func() { _ = conn.Close() }()
			if network == "udp" {
				_, _ = conn.Write([]byte{1})
			}
			_ = conn.SetDeadline(deadline)
			if _, err := conn.Read(make([]byte, 1)); err == nil {
				fmt.Println(target)
			}
		})
	}
	all.Wait()
}

// where prints the node of the server that answers, for each of ten connections.
func where(target string) error {
	for range 10 {
		conn, err := net.DialTimeout("tcp", target, answerTime)
		if err != nil {
			return err
		}
		var answer reply
		_, err = conn.Write(make([]byte, messageSize))
		if err := errors.Join(err, conn.SetDeadline(time.Now().Add(answerTime)), json.NewDecoder(conn).Decode(&answer), conn.Close()); err != nil {
			return err
		}
		fmt.Println(answer.Node)
	}
	return nil
}
