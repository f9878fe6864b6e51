package host

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// readVolumes runs the script on volumes of the pod "uid".
func readVolumes(t *testing.T, pods, layout string, volumes ...string) []Contents {
	t.Helper()
	node := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc",
		"bash", "testdata/kubelet.sh", library+readEmptyDirsScript, pods, layout)
	for _, volume := range volumes {
		node.Args = append(node.Args, "uid", volume)
	}
	var stderr strings.Builder
	node.Stderr = &stderr
	report, err := node.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	contents, err := parseContents(string(report), len(volumes))
	if err != nil {
		t.Fatal(err)
	}
	return contents
}

func makeVolume(t *testing.T, pods, name string, fill func(dir string) error) {
	t.Helper()
	dir := filepath.Join(pods, "uid/volumes/kubernetes.io~empty-dir", name)
	if err := errors.Join(os.MkdirAll(dir, 0o700), fill(dir)); err != nil {
		t.Fatal(err)
	}
}

func file(path string, size int64) func(string) error {
	return func(dir string) error {
		path := filepath.Join(dir, path)
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600), os.Truncate(path, size))
	}
}

func TestWhatAVolumeHolds(t *testing.T) {
	cases := []struct {
		name string
		fill func(dir string) error
		want Contents
	}{
		{"nothing", func(string) error { return nil }, Contents{VolumeEmpty, 0}},
		{"an empty file in a directory", file("a/b/lock", 0), Contents{VolumeEmpty, 0}},
		{"a socket and a FIFO", func(dir string) error {
			return errors.Join(syscall.Mknod(dir+"/socket", syscall.S_IFSOCK|0o600, 0), syscall.Mkfifo(dir+"/fifo", 0o600))
		}, Contents{VolumeEmpty, 0}},
		{"one hidden byte", file(".a/.b\nc", 1), Contents{VolumeCounted, 1}},
		{"two files", func(dir string) error { return errors.Join(file("a", 5<<30)(dir), file("b", 7)(dir)) }, Contents{VolumeCounted, 5<<30 + 7}},
		{"a symbolic link", func(dir string) error { return os.Symlink("/usr", dir+"/link") }, Contents{VolumeCounted, 4}},
		{"too many files to count", func(dir string) error {
			err := file("first", 1)(dir)
			for i := range 10_050 {
				err = errors.Join(err, os.Link(dir+"/first", filepath.Join(dir, strconv.Itoa(i))))
			}
			return err
		}, Contents{VolumePartlyCounted, 10_000}},
		{"gone", os.Remove, Contents{VolumeMissing, 0}},
		{"a link in place of the volume", func(dir string) error { return errors.Join(os.Remove(dir), os.Symlink("nothing", dir)) }, Contents{VolumeMissing, 0}},
		{"$(a name) *", file("a", 2), Contents{VolumeCounted, 2}},
	}
	pods := filepath.Join(t.TempDir(), "var/lib/k0s/kubelet/pods")
	var names []string
	for _, c := range cases {
		makeVolume(t, pods, c.name, c.fill)
		names = append(names, c.name)
	}
	for i, got := range readVolumes(t, pods, "plain", names...) {
		if got != cases[i].want {
			t.Errorf("%s: got %v, want %v", cases[i].name, got, cases[i].want)
		}
	}
}

func TestVolumesAreFoundWhereverTheKubeletKeepsThem(t *testing.T) {
	for layout, want := range map[string]Contents{
		"plain": {VolumeCounted, 3}, "disk": {VolumeCounted, 3}, "bind": {VolumeCounted, 3}, "hidden": {VolumeMissing, 0},
	} {
		pods := filepath.Join(t.TempDir(), "my containers/containers/kubelet/pods")
		makeVolume(t, pods, "data", file("a", 3))
		if got := readVolumes(t, pods, layout, "data")[0]; got != want {
			t.Errorf("%s: got %v, want %v", layout, got, want)
		}
	}
}

func TestAFailedSearchIsNotAnEmptyVolume(t *testing.T) {
	bin, pods := t.TempDir(), filepath.Join(t.TempDir(), "pods")
	if err := os.WriteFile(bin+"/find", []byte("#!/bin/sh\nexit 1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	makeVolume(t, pods, "data", file("a", 0))
	if got := readVolumes(t, pods, "plain", "data")[0]; got.State != VolumeUnreadable {
		t.Errorf("got %v", got)
	}
}
