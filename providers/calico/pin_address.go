package calico

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
	"example.com/cni-migrate/providers"
)

const (
	methodVariable    = "IP_AUTODETECTION_METHOD"
	byInternalIP      = "kubernetes-internal-ip"
	addressAnnotation = "projectcalico.org/IPv4Address"
	upReason          = "CalicoIsUp"
)

func calicoAddress(node *corev1.Node) (netip.Prefix, bool) {
	address, err := netip.ParsePrefix(node.Annotations[addressAnnotation])
	return address, err == nil
}

// pin returns the method that keeps every node at its present address, or "" if none is needed.
// calico-node detects again each minute, and would take the new plugin's link for the node's own.
func (i installation) pin(to plan.Network) string {
	if ip := variable(container(i.set, nodeContainer), "IP"); ip != nil && ip.ValueFrom != nil && ip.ValueFrom.FieldRef != nil {
		return ""
	}
	method := i.env(nodeContainer, methodVariable)
	if i.declared != nil {
		method = i.declared.Spec.Network.Detection.method()
	} else if i.k0s != nil && container(i.set, nodeContainer) == nil {
		method = i.k0s.Spec.Network.Calico.Method
	}
	if ignores(method, to) || i.absent {
		return ""
	}
	var subnets []string
	differs := false
	for _, node := range i.Nodes {
		if address, known := calicoAddress(node); known {
			internal, _ := pods.NodeAddress(node)
			differs = differs || internal != address.Addr()
			subnets = append(subnets, address.Masked().String())
		}
	}
	if !differs {
		return byInternalIP
	}
	slices.Sort(subnets)
	return "cidr=" + strings.Join(slices.Compact(subnets), ",")
}

// ignores reports whether a detection method can never choose an address of the new network.
func ignores(method string, to plan.Network) bool {
	kind, argument, _ := strings.Cut(method, "=")
	matches := func() (bool, error) { return regexp.MatchString(strings.ReplaceAll(argument, ",", "|"), to.HostLink) }
	switch kind {
	case byInternalIP, "can-reach":
		return true
	case "interface":
		matched, err := matches()
		return err == nil && !matched
	case "skip-interface":
		matched, err := matches()
		return err == nil && matched
	case "cidr":
		return !slices.ContainsFunc(strings.Split(argument, ","), func(text string) bool {
			cidr, err := netip.ParsePrefix(strings.TrimSpace(text))
			return err != nil || to.Overlaps(cidr)
		})
	}
	return false
}

func (s source) pinAddress() providers.Step {
	where := cmp.Or(map[plan.Installer]string{plan.Operator: "in the Installation", plan.RKE2: "in the Installation and the HelmChartConfig",
		plan.K0s: "in the ClusterConfig and the DaemonSet"}[s.Plan.Installer], "in the DaemonSet")
	return providers.Step{
		Name: "pin-address", Stage: providers.MakeRoom,
		Summary:     "Pin Calico's node address detection " + where + ", unless it is safe already, and roll calico-node",
		UndoSummary: "Restore Calico's address detection, and roll calico-node",
		Do:          func(ctx context.Context) error { return s.setMethod(ctx, true) },
		Undo: func(ctx context.Context) error {
			if err := s.setMethod(ctx, false); err != nil {
				return err
			}
			// The other plugin signed the condition with its own name, and calico-node signs only as it starts.
			return kube.Each(ctx, s.Cluster.Nodes(), func(ctx context.Context, node *corev1.Node) error {
				return s.Cluster.SetNetworkAvailable(ctx, node.Name, func(c corev1.NodeCondition) bool {
					return c.Status == corev1.ConditionFalse && strings.HasSuffix(c.Reason, "IsUp") && c.Reason != upReason
				}, upReason, "Calico is running on this node")
			})
		},
		Holds: func(ctx context.Context) (bool, error) {
			d, err := s.details()
			if err != nil || d.Pin == "" {
				return err == nil, err
			}
			set, err := s.Cluster.Typed.AppsV1().DaemonSets(d.Namespace).Get(ctx, d.DaemonSet, metav1.GetOptions{})
			return err == nil && ignores(methodOf(set), s.Plan.To), err
		},
	}
}

func methodOf(set *appsv1.DaemonSet) string {
	if method := variable(container(set, nodeContainer), methodVariable); method != nil {
		return method.Value
	}
	return ""
}

// needsEdit leaves a method alone that someone else has made safe, and takes back only one that is still ours.
func (s source) needsEdit(d details, method string, pin bool) bool {
	if pin {
		return !ignores(method, s.Plan.To)
	}
	return method == d.Pin
}

// setMethod edits the outermost place that the API shows, and each below it that would not follow by itself.
func (s source) setMethod(ctx context.Context, pin bool) error {
	d, err := s.details()
	if err != nil || d.Pin == "" {
		return err
	}
	places := []func(context.Context, details, bool) error{s.pinDaemonSet}
	switch s.Plan.Installer {
	case plan.Operator:
		places[0] = s.pinInstallation
	case plan.K0s:
		places = slices.Insert(places, 0, s.pinClusterConfig)
	case plan.RKE2:
		// Helm would add our method beside the operator's default, and the operator takes only one.
		if places = append(places[:0], s.pinInstallation, s.pinChartConfig); !pin {
			slices.Reverse(places)
		}
	}
	for _, place := range places {
		if err := place(ctx, d, pin); err != nil {
			return err
		}
	}
	return s.Cluster.Roll(ctx, d.Namespace, d.DaemonSet, func(context.Context) error { return nil })
}

// pinDaemonSet changes that one variable in place.
func (s source) pinDaemonSet(ctx context.Context, d details, pin bool) error {
	sets := s.Cluster.Typed.AppsV1().DaemonSets(d.Namespace)
	err := kube.OnConflict(func() error {
		set, err := sets.Get(ctx, d.DaemonSet, metav1.GetOptions{})
		if err != nil {
			return err
		}
		containers := set.Spec.Template.Spec.Containers
		c := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == nodeContainer })
		if c < 0 {
			return fmt.Errorf("it has no container %s any more", nodeContainer)
		}
		if !s.needsEdit(d, methodOf(set), pin) {
			return nil
		}
		list := fmt.Sprintf("/spec/template/spec/containers/%d/env", c)
		wanted := d.Unpinned
		if pin {
			wanted = &corev1.EnvVar{Name: methodVariable, Value: d.Pin}
		}
		change := kube.Operation{Op: "add", Path: list + "/-", Value: wanted}
		if e := slices.IndexFunc(containers[c].Env, func(e corev1.EnvVar) bool { return e.Name == methodVariable }); e >= 0 {
			change.Op, change.Path = "replace", fmt.Sprintf("%s/%d", list, e)
		}
		if wanted == nil {
			change = kube.Operation{Op: "remove", Path: change.Path}
		}
		return s.Cluster.Change(ctx, kube.DaemonSets, set, change)
	})
	if err != nil {
		return fmt.Errorf("set %s of DaemonSet %s: %w", methodVariable, d.DaemonSet, err)
	}
	return nil
}
