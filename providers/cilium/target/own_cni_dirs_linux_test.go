package target

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestDirectoriesGoToRootAndBack(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a directory away")
	}
	const scenario = `set -euo pipefail
on_host() { echo "$PWD$1"; }
step() { (set -- "$1" /saved '/b in' /conf /absent; eval "$SCRIPT"); stat -c %u:%g 'b in' conf; }
mkdir 'b in' conf
chown 999:998 'b in'
step take
step take
step return
step return
ls`
	script := exec.CommandContext(t.Context(), "bash", "-c", scenario)
	script.Dir, script.Env = t.TempDir(), append(script.Environ(), "SCRIPT="+ownCNIDirsScript)
	out, err := script.CombinedOutput()
	if got, want := strings.Join(strings.Fields(string(out)), " "), "0:998 0:0 0:998 0:0 999:998 0:0 999:998 0:0 b in conf"; err != nil || got != want {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}
