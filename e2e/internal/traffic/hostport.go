package traffic

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"
)

// CheckHostPort connects from the outside host to the DaemonSet's hostPort on every node, once each.
func (w *Witness) CheckHostPort(ctx context.Context) error {
	var problems []error
	for _, node := range w.lab.Nodes() {
		for _, address := range w.lab.Families(w.lab.Address(node)) {
			dialCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
			conn, err := w.lab.DialOutside(dialCtx, "tcp", net.JoinHostPort(address, strconv.Itoa(hostPort)))
			cancel()
			if err != nil {
				problems = append(problems, fmt.Errorf("hostPort of %s: %w", node, err))
				continue
			}
			release(conn)
		}
	}
	return errors.Join(problems...)
}
