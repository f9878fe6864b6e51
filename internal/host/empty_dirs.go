package host

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

//go:embed scripts/read_empty_dirs.sh
var readEmptyDirsScript string

// volumesPerTask keeps a report, which has up to 25 bytes for each volume, within the 4 KiB of a pod's status.
const volumesPerTask = 128

// EmptyDir is one emptyDir volume of one pod.
type EmptyDir struct {
	Pod    types.UID
	Volume string
}

// VolumeState is what a node has found of a volume.
type VolumeState string

// The states of a volume. All but VolumeEmpty may mean data.
const (
	// VolumeUnread is the state of a volume that no node was asked about.
	VolumeUnread VolumeState = ""
	// VolumeEmpty holds nothing but directories, sockets, FIFOs and empty files.
	VolumeEmpty VolumeState = "empty"
	// VolumeCounted holds something else.
	VolumeCounted VolumeState = "data"
	// VolumePartlyCounted holds something else too, but not all of that was counted.
	VolumePartlyCounted VolumeState = "more"
	VolumeMissing       VolumeState = "missing"
	VolumeUnreadable    VolumeState = "unreadable"
)

// Contents is what a volume holds.
type Contents struct {
	State VolumeState
	// Bytes is the size of what was counted.
	Bytes int64
}

// EmptyDirs holds the contents of the volumes that were read.
type EmptyDirs map[EmptyDir]Contents

// ReadEmptyDirs asks a node what some of its volumes hold. It changes nothing, and starts no pod if there are none.
func (h Hosts) ReadEmptyDirs(ctx context.Context, node string, volumes []EmptyDir) (EmptyDirs, error) {
	found := EmptyDirs{}
	for batch := range slices.Chunk(volumes, volumesPerTask) {
		task := Task{Name: "read-empty-dirs", Script: readEmptyDirsScript}
		for _, volume := range batch {
			task.Args = append(task.Args, string(volume.Pod), volume.Volume)
		}
		report, err := h.Run(ctx, node, task)
		if err != nil {
			return nil, err
		}
		contents, err := parseContents(report, len(batch))
		if err != nil {
			return nil, fmt.Errorf("read the report of node %s: %w", node, err)
		}
		for i, volume := range batch {
			found[volume] = contents[i]
		}
	}
	return found, nil
}

// parseContents reads a report on that many volumes.
func parseContents(report string, volumes int) ([]Contents, error) {
	var all []Contents
	for line := range strings.Lines(report) {
		state, size, _ := strings.Cut(strings.TrimSpace(line), " ")
		contents, valid := Contents{State: VolumeState(state)}, false
		switch contents.State {
		case VolumeEmpty, VolumeMissing, VolumeUnreadable:
			valid = size == ""
		case VolumeCounted, VolumePartlyCounted:
			var err error
			contents.Bytes, err = strconv.ParseInt(size, 10, 64)
			valid = err == nil
		}
		if !valid {
			return nil, fmt.Errorf("%q does not describe a volume", line)
		}
		all = append(all, contents)
	}
	if len(all) != volumes {
		return nil, fmt.Errorf("it describes %d of %d volumes", len(all), volumes)
	}
	return all, nil
}
