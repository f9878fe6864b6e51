package providers

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// Bridge is a plugin's half of keeping policy enforced across both networks. A plugin leaves nil what
// it has no need of.
type Bridge struct {
	// Addresses returns those that the plugin has given a pod and still holds for it, as early as it can tell.
	Addresses func(*corev1.Pod) []netip.Addr
	// Introduce tells the plugin the addresses that its peer has just given a pod.
	Introduce func(context.Context, *corev1.Pod, []netip.Addr) error

	// Run keeps the plugin aware of its peer's pods until ctx ends.
	Run func(ctx context.Context, peer Bridge) error
	// Await waits until the plugin knows every pod that its peer has now, whichever process runs Run.
	Await func(ctx context.Context, peer Bridge) error
	// Clear removes what Run and Introduce wrote.
	Clear func(context.Context) error
	// Rules are the rights that Run and Introduce need, beyond reading pods and nodes.
	Rules []rbacv1.PolicyRule
}
