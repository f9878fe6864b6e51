package cilium

import (
	"context"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
	"example.com/cni-migrate/providers"
)

// periodValue changes the agents' template, so that those which still run with earlier settings can be told.
const periodValue = "podAnnotations." + mark.Period

// hasRoom reports whether another plugin can be installed beside agents with these settings.
func hasRoom(config map[string]string) bool {
	return config["cni-exclusive"] == "false" && config["mtu"] != "" && config["mtu"] != "0" && config["enable-host-legacy-routing"] == "true" &&
		config["enable-identity-mark"] == "false" && config["prepend-iptables-chains"] == "false"
}

func hasYielded(config map[string]string) bool {
	return hasRoom(config) && config["enable-ipv4-masquerade"] == "false" && config["enable-stale-cilium-endpoint-cleanup"] == "false"
}

// held has the agents restart when we say so.
func held() helm.Values { return helm.Values{"updateStrategy.type": "OnDelete"} }

// roomValues and yieldValues are what a target has while it runs beside another plugin, but for the CNI list, which stays Cilium's.
func (s source) roomValues() helm.Values {
	values := held()
	if d, _ := detailsIn(s.Own); d.Cramped {
		maps.Copy(values, helm.Values{periodValue: "room", "cni.exclusive": false, "MTU": s.Own.PathMTU,
			"bpf.hostLegacyRouting": true, "enableIdentityMark": false, "extraConfig.prepend-iptables-chains": "false"})
	}
	return values
}

func (s source) yieldValues() helm.Values {
	values := s.roomValues()
	maps.Copy(values, helm.Values{periodValue: "yield", "enableIPv4Masquerade": false,
		"extraConfig.enable-stale-cilium-endpoint-cleanup": "false", "extraConfig.endpoint-gc-interval": "5s",
		"operator.unmanagedPodWatcher.restart": false, "operator.setNodeTaints": false})
	return values
}

func (s source) makeRoom() providers.Step {
	return providers.Step{
		Name: "make-room-in-cilium", Stage: providers.MakeRoom,
		Summary:     "Have Cilium leave other CNI lists, packet marks and the order of iptables alone, unless it does already, and restart its agents",
		UndoSummary: "Give Cilium's release its own values again, and restart the agents that lack them",
		Do: func(ctx context.Context) error {
			if d, err := detailsIn(s.Own); err != nil || !d.Cramped {
				return err
			}
			return s.apply(ctx, s.roomValues(), hasRoom, true)
		},
		Undo:  s.restore,
		Holds: func(ctx context.Context) (bool, error) { return s.configured(ctx, hasRoom) },
	}
}

func (s source) yield() providers.Step {
	return providers.Step{
		Name: "stop-cilium-masquerading", Stage: providers.Yield,
		Summary:     "Leave masquerading to the new plugin, so that source addresses survive, and restart Cilium's agents and operator",
		UndoSummary: "Have Cilium masquerade again, and restart its agents and operator",
		Do: func(ctx context.Context) error {
			if err := s.apply(ctx, s.yieldValues(), hasYielded, false); err != nil {
				return err
			}
			return s.restartOperator(ctx)
		},
		Undo: func(ctx context.Context) error {
			if err := s.apply(ctx, s.roomValues(), hasRoom, true); err != nil {
				return err
			}
			return s.restartOperator(ctx)
		},
		Holds: func(ctx context.Context) (bool, error) { return s.configured(ctx, hasYielded) },
	}
}

func (s source) configured(ctx context.Context, as func(map[string]string) bool) (bool, error) {
	config, err := s.Cluster.Typed.CoreV1().ConfigMaps(kube.System).Get(ctx, configName, metav1.GetOptions{})
	return err == nil && as(config.Data), err
}

// apply puts values on top of the user's, and restarts the agents with them.
func (s source) apply(ctx context.Context, values helm.Values, as func(map[string]string) bool, masquerading bool) error {
	if err := s.release().Amend(ctx, func(user helm.Values) helm.Values { return user.Overlay(values) }); err != nil {
		return err
	}
	if took, err := s.configured(ctx, as); err != nil {
		return err
	} else if !took {
		return fmt.Errorf("ConfigMap %s does not follow the release's values; take what overrides them out of extraConfig", configName)
	}
	return s.restart(ctx, masquerading)
}

// restore hands the pace of restarts back only once no agent is outdated.
func (s source) restore(ctx context.Context) error {
	if err := s.release().Amend(ctx, func(values helm.Values) helm.Values {
		if !values.Overlaid() {
			return values
		}
		return values.Overlay(held())
	}); err != nil {
		return err
	}
	if err := s.restart(ctx, true); err != nil {
		return err
	}
	if err := s.release().Amend(ctx, func(values helm.Values) helm.Values { return values.Overlay(nil) }); err != nil {
		return err
	}
	return s.unpinLinks().Do(ctx)
}
