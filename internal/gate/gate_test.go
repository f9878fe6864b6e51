package gate

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

func TestCommand(t *testing.T) {
	const node = "n1; exit 9 $(exit 9)"
	for _, c := range []struct {
		line, err, logs string
		patience        time.Duration
	}{
		{`printf '%s' "$MIGRATE_NODE"`, "<nil>", "gate: " + node, time.Minute},
		{`echo unwell >&2; exit 3 # hunter2`, "exit status 3", "gate: unwell", time.Minute},
		{`sleep 600 | cat`, "it did not end within 50ms", "", 50 * time.Millisecond},
	} {
		var log bytes.Buffer
		err := Command(c.line, c.patience)(zerolog.New(&log).WithContext(t.Context()), node)
		if fmt.Sprint(err) != c.err || !strings.Contains(log.String(), c.logs) || strings.Contains(log.String(), "hunter2") {
			t.Errorf("%s: got %v, and logged %s", c.line, err, &log)
		}
	}
}
