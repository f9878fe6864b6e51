package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// SaveLogs copies the logs of the control plane, the nodes and their pods to dir, with a listing of the cluster.
func (l *Lab) SaveLogs(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	err = run(command(ctx, script("save-logs.sh", l.Dir, dir)...))
	if l.Client == nil {
		return err
	}
	listing, listErr := l.Kubectl(ctx, "get", "nodes,pods,events", "--all-namespaces", "--output=wide")
	return errors.Join(err, listErr, os.WriteFile(filepath.Join(dir, "cluster.txt"), []byte(listing), 0o644))
}
