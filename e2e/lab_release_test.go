//go:build lab

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func runIn(t *testing.T, directory string, argv ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = directory, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, out)
	}
}

// fromArchive returns the binary that a user unpacks from a release.
func fromArchive(t *testing.T) string {
	dist, platform := t.TempDir(), runtime.GOOS+"_"+runtime.GOARCH
	runIn(t, "..", "make", "dist", "DIST="+dist, "PLATFORMS="+platform, "VERSION=v0")
	runIn(t, dist, "sha256sum", "--check", "checksums.txt")
	runIn(t, dist, "tar", "-xzf", "migrate_v0_"+platform+".tar.gz")
	return filepath.Join(dist, "migrate")
}

// fromClone returns the binary that a user installs from the last commit.
func fromClone(t *testing.T) string {
	checkout, err := filepath.Abs("..")
	must(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	runIn(t, clone, "git", "clone", "--quiet", "file://"+checkout, ".")
	runIn(t, clone, "env", "GOBIN="+bin, "go", "install", "./cmd/migrate")
	must(t, os.RemoveAll(clone))
	return filepath.Join(bin, "migrate")
}
