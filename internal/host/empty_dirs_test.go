package host

import (
	"fmt"
	"math"
	"testing"
)

func TestADamagedReportOnVolumesIsAnError(t *testing.T) {
	for _, report := range []string{"", "empty", "empty\nempty\nempty", "pty\nempty", "empty\ndata", "empty\nempty 3", "empty\n\n"} {
		if got, err := parseContents(report, 2); err == nil {
			t.Errorf("%q gave %v", report, got)
		}
	}
}

func TestAReportOnVolumesFitsInAStatus(t *testing.T) {
	if size := volumesPerTask * len(fmt.Sprintln(VolumePartlyCounted, int64(math.MaxInt64))); size > 4096 {
		t.Errorf("it may take %d bytes", size)
	}
}
