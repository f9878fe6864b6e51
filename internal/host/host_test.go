package host

import (
	"slices"
	"testing"
)

func TestCommandKeepsArgumentsFromExpansion(t *testing.T) {
	got := Command("name", `echo "$(date)"`, "$(HOME); rm -rf /")
	want := []string{"bash", "-c", `echo "$$(date)"`, "name", "$$(HOME); rm -rf /"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
