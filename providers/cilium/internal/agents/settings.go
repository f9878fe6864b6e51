package agents

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/cni-migrate/internal/kube"
)

// Settings are all that configures the agents and the operator.
type Settings struct {
	// Config is the data of their ConfigMap.
	Config          map[string]string
	Agent, Operator Overrides
}

// IdentityKeys are the settings that shape identities, which the bridge must know.
var IdentityKeys = []string{"labels", "cluster-name", "cluster-id", "max-connected-clusters"}

// operatorKeys are those of the settings that we judge on which the operator acts.
var operatorKeys = []string{
	"ipam", "enable-ipv4", "enable-ipv6", "identity-allocation-mode", "identity-management-mode", "disable-endpoint-crd",
	"enable-cilium-endpoint-slice", "enable-bgp-control-plane", "bgp-secrets-namespace",
	"cluster-pool-ipv4-cidr", "cluster-pool-ipv4-mask-size", "cluster-pool-ipv6-cidr", "cluster-pool-ipv6-mask-size",
	"unmanaged-pod-watcher-interval", "set-cilium-node-taints",
}

// SettingsOf reads the settings from Cilium's objects, of which either may be nil.
func SettingsOf(config map[string]string, agents *appsv1.DaemonSet, operator *appsv1.Deployment) Settings {
	s := Settings{Config: config}
	if agents != nil {
		s.Agent = OverridesOf("agent", mainContainer(agents.Spec.Template.Spec))
	}
	if operator != nil {
		s.Operator = OverridesOf("operator", mainContainer(operator.Spec.Template.Spec))
	}
	return s
}

func mainContainer(spec corev1.PodSpec) corev1.Container {
	if len(spec.Containers) == 0 {
		return corev1.Container{}
	}
	return spec.Containers[0]
}

// ReadSettings reads the settings from the cluster. It fails if the ConfigMap is missing.
func ReadSettings(ctx context.Context, cluster *kube.Cluster) (Settings, error) {
	config, err := cluster.Typed.CoreV1().ConfigMaps(kube.System).Get(ctx, ConfigMap, metav1.GetOptions{})
	if err != nil {
		return Settings{}, err
	}
	agents, err := cluster.Typed.AppsV1().DaemonSets(kube.System).Get(ctx, DaemonSet, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return Settings{}, err
	}
	operator, err := cluster.Typed.AppsV1().Deployments(kube.System).Get(ctx, Operator, metav1.GetOptions{})
	return SettingsOf(config.Data, agents, operator), kube.IgnoreNotFound(err)
}

// ConfigMatches reports whether the settings that an agent would start with match.
func ConfigMatches(ctx context.Context, cluster *kube.Cluster, matches func(map[string]string) bool) (bool, error) {
	s, err := ReadSettings(ctx, cluster)
	return err == nil && matches(s.Effective()), err
}

// Effective returns the settings that an agent starts with.
func (s Settings) Effective() map[string]string { return s.Agent.Over(s.Config) }

// Differences describes each setting that takes effect, but not with the wanted value.
func (s Settings) Differences(wanted labels.Set) []string {
	inForce := maps.Clone(s.Config)
	maps.DeleteFunc(inForce, func(key, _ string) bool {
		_, byAgent := s.Agent[key]
		_, byOperator := s.Operator[key]
		return byAgent && (byOperator || !slices.Contains(operatorKeys, key))
	})
	return append(Differences(inForce, wanted), s.OverrideDifferences(wanted)...)
}

// OverrideDifferences is like Differences, but looks only at flags and variables.
func (s Settings) OverrideDifferences(wanted labels.Set) []string {
	ofOperator := maps.Clone(wanted)
	maps.DeleteFunc(ofOperator, func(key, _ string) bool { return !slices.Contains(operatorKeys, key) })
	return append(s.Agent.Differences(wanted), s.Operator.Differences(ofOperator)...)
}

// Bypasses describes each override that would keep the ConfigMap or a CiliumNodeConfig from the agents. The chart gives
// extraEnv to the init container that merges the two as well.
func (s Settings) Bypasses() []string {
	conflicts := append(s.Agent.Present("config", "dest", "source", "allow-config-keys", "deny-config-keys"),
		s.Agent.Differences(labels.Set{"config-dir": "/tmp/cilium/config-map"})...)
	// The chart itself sets this one, from the pod's namespace.
	if !s.Agent["k8s-namespace"].Unknown {
		conflicts = append(conflicts, s.Agent.Differences(labels.Set{"k8s-namespace": kube.System})...)
	}
	return conflicts
}
