package traffic

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// A ledger follows the clients' files. They are on a shared disk, so reading them needs no working network.
type ledger struct {
	dir string

	mu sync.Mutex
	// kinds are those that count, and dormant leaves the forbidden ones out.
	kinds    []wire.Kind
	dormant  bool
	offsets  map[string]int64
	since    time.Time
	tally    Tally
	failures []wire.Record
}

// reset also disregards attempts that are under way.
func (l *ledger) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.since, l.tally, l.failures = time.Now(), Tally{}, nil
}

func (l *ledger) ignores(kind wire.Kind) bool { return l.dormant && kind.Forbidden() }

// fault makes every tally fail until the next reset, because its counts cannot be trusted.
func (l *ledger) fault(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.unread = errors.Join(l.tally.unread, err)
}

func (l *ledger) files() ([]string, error) { return filepath.Glob(filepath.Join(l.dir, "*.jsonl")) }

func (l *ledger) read() (Tally, []wire.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	files, err := l.files()
	for _, file := range files {
		err = errors.Join(err, l.readFile(file))
	}
	if err != nil {
		l.tally.unread = fmt.Errorf("read the witness's records: %w", err)
	}
	tally := l.tally
	tally.Kinds, tally.expected = maps.Clone(tally.Kinds), slices.DeleteFunc(slices.Clone(l.kinds), l.ignores)
	return tally, slices.Clone(l.failures)
}

func (l *ledger) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer release(file)
	if _, err := file.Seek(l.offsets[path], io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // half a line is read again next time
		} else if err != nil {
			return err
		}
		l.offsets[path] += int64(len(line))
		var r wire.Record
		if err := json.Unmarshal(line, &r); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if r.Sent.Before(l.since) || l.ignores(r.Kind) {
			continue
		}
		l.tally.add(r)
		if r.Verdict != wire.OK {
			l.failures = append(l.failures, r)
		}
	}
}

func release(c io.Closer) { _ = c.Close() }
