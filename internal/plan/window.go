package plan

import (
	"errors"
	"strconv"
	"strings"
)

// Window is how many nodes may be out of service at once: "N" or "N%".
type Window string

func (w Window) parse() (n int, percent bool, err error) {
	digits, percent := strings.CutSuffix(string(w), "%")
	n, err = strconv.Atoi(digits)
	if err != nil || n < 1 || percent && n > 100 {
		return 0, false, errors.New("give a number of nodes from 1, or a share from 1% to 100%")
	}
	return n, percent, nil
}

// Validate reports whether the window can be read.
func (w Window) Validate() error {
	_, _, err := w.parse()
	return err
}

// Of returns the window in a cluster of that many nodes. It is at least 1, and a share rounds down.
func (w Window) Of(nodes int) int {
	n, percent, _ := w.parse()
	if percent {
		n = n * nodes / 100
	}
	return max(n, 1)
}
