//go:build linux

// Witness is the server and the client of the lab's test traffic.
//
//	witness serve
//	witness probe DIR NAME OWN_ADDRESSES KIND=ADDRESS:PORT|KIND=@FILE...
//	witness admit KEY_DIR
//	witness where ADDRESS:PORT
//	witness pester DNS_ADDRESS:PORT
//	witness listen PORT...
//	witness try PROTOCOL/ADDRESS:PORT...
//	witness echo
//	witness hold FILE NAME=KIND/COUNT/ADDRESS:PORT...
//
// A client appends one record per attempt to a file in DIR. A FILE lists targets that come and go.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// lifetime bounds the traffic of a witness that nobody stops.
const lifetime = 3 * time.Hour

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "witness:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
	switch {
	case len(args) == 1 && args[0] == "serve":
		return serve(ctx)
	case len(args) == 2 && args[0] == "admit":
		return admit(ctx, args[1])
	case len(args) == 2 && args[0] == "where":
		return where(args[1])
	case len(args) == 2 && args[0] == "pester":
		return pester(args[1])
	case len(args) > 1 && args[0] == "listen":
		return listen(ctx, args[1:])
	case len(args) > 1 && args[0] == "try":
		try(args[1:])
		return nil
	case len(args) == 1 && args[0] == "echo":
		return echo(ctx)
	case len(args) > 2 && args[0] == "hold":
		return hold(ctx, args[1], args[2:])
	case len(args) > 4 && args[0] == "probe":
		return probe(ctx, args[1], args[2], args[3], args[4:])
	}
	return errors.New("usage: witness serve | witness probe DIR NAME OWN_ADDRESSES FLOW... | witness admit KEY_DIR | " +
		"witness where ADDRESS:PORT | witness pester DNS_ADDRESS:PORT | witness listen PORT... | witness hold FILE TARGET... | witness try TARGET | witness echo")
}
