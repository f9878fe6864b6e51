package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-logr/logr"
	"github.com/rs/zerolog"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"example.com/cni-migrate/internal/fault"
)

// terminal is the command's three streams.
type terminal struct {
	in       *os.File
	out, err io.Writer
}

func (t terminal) logger(verbose bool) zerolog.Logger {
	level := zerolog.DebugLevel
	if !verbose {
		// client-go reports each retry. What matters of that comes back to us as an error.
		level = zerolog.InfoLevel
		klog.SetLogger(logr.Discard())
	}
	file, isFile := t.err.(*os.File)
	return zerolog.New(zerolog.SyncWriter(zerolog.ConsoleWriter{
		Out: t.err, TimeFormat: time.TimeOnly, NoColor: !isFile || !term.IsTerminal(int(file.Fd())),
		PartsOrder:    []string{zerolog.TimestampFieldName, zerolog.LevelFieldName, "step", zerolog.MessageFieldName},
		FieldsExclude: []string{"step"},
		FormatPrepare: func(fields map[string]any) error {
			where, _ := fields["step"].(string)
			if node, named := fields["node"].(string); named {
				where += " " + node
				delete(fields, "node")
			}
			if fields["step"] = ""; where != "" {
				fields["step"] = "[" + printable(strings.TrimSpace(where)) + "]"
			}
			message, _ := fields[zerolog.MessageFieldName].(string)
			fields[zerolog.MessageFieldName] = printable(message)
			return nil
		},
	})).Level(level).With().Timestamp().Logger()
}

// printable keeps text that came from the cluster from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return ' '
		}
		return r
	}, text)
}

// ask returns nil if the user agrees to go on.
func (t terminal) ask(ctx context.Context, yes bool) error {
	if yes {
		return nil
	}
	if t.in == nil || !term.IsTerminal(int(t.in.Fd())) {
		return fault.Usage("there is no terminal to ask on, so nothing was changed; repeat the command with --yes")
	}
	_, _ = fmt.Fprint(t.err, "Go on? [y/N] ")
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(t.in).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		if slices.Contains([]string{"y", "yes"}, answer) {
			return nil
		}
	case <-ctx.Done():
	}
	return fault.Refused("not confirmed, so nothing was changed")
}
