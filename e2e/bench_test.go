package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"
)

// usage is what one command took.
type usage struct {
	wall, cpu time.Duration
	peakMiB   float64
}

var peakMemory = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// measure reads the peak from /proc, since the figure that comes with the exit status includes the parent's.
func (r *process) measure() (u usage) {
	began := time.Now()
	for ended := false; !ended; {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
		if match := peakMemory.FindSubmatch(status); match != nil {
			kB, _ := strconv.ParseFloat(string(match[1]), 64)
			u.peakMiB = max(u.peakMiB, kB/1024)
		}
		select {
		case <-r.ended:
			ended = true
		case <-time.After(50 * time.Millisecond):
		}
	}
	r.expect(0)
	u.wall, u.cpu = time.Since(began), r.cmd.ProcessState.UserTime()+r.cmd.ProcessState.SystemTime()
	return u
}

// report gives figures by their units, in place of the time that the whole benchmark took.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
