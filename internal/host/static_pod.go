package host

import (
	"context"
	_ "embed"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

//go:embed scripts/restart_sandbox.sh
var restartSandboxScript string

// RestartSandbox gives a static pod a new network. Evicting it would only replace its mirror in the API.
func (h Hosts) RestartSandbox(ctx context.Context, pod *corev1.Pod) error {
	_, err := h.Run(ctx, pod.Spec.NodeName, Task{Name: "restart-sandbox", Script: restartSandboxScript, Args: []string{pods.AddressIn(plan.IPv4, pod)}})
	return err
}
