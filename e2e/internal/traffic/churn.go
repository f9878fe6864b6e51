package traffic

import "context"

// Roll restarts the Deployments and the StatefulSet, and waits until the old pods are gone.
func (w *Witness) Roll(ctx context.Context) error {
	if _, err := w.lab.Kubectl(ctx, "--namespace", Namespace, "rollout", "restart", "deployments,statefulsets"); err != nil {
		return err
	}
	return w.lab.AwaitWorkloads(ctx, Namespace)
}

// DrainControl drains and uncordons each node in turn. It shows what moving pods costs with no migration.
func (w *Witness) DrainControl(ctx context.Context) error {
	for _, node := range w.lab.Nodes() {
		if _, err := w.lab.Kubectl(ctx, "drain", node, "--ignore-daemonsets", "--timeout=5m"); err != nil {
			return err
		}
		if _, err := w.lab.Kubectl(ctx, "uncordon", node); err != nil {
			return err
		}
	}
	return w.lab.AwaitWorkloads(ctx, Namespace)
}
