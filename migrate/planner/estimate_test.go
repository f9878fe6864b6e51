package planner

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/check"
	"example.com/cni-migrate/internal/checktest"
	"example.com/cni-migrate/internal/plan"
)

func TestEstimateFollowsTheWayOfMoving(t *testing.T) {
	seconds := func(change func(check.Input)) int {
		in := checktest.Healthy()
		in.Plan.Move, in.Plan.Handover = plan.InPlace, &plan.Handover{SandboxAnnotation: "a"}
		change(in)
		_, estimate := forecast(in, Pace{})
		return estimate.Seconds
	}
	inPlace, nodes := seconds(func(check.Input) {}), len(checktest.Healthy().Inventory.Nodes)
	for name, c := range map[string]struct {
		change func(check.Input)
		more   int
	}{
		"all are evicted": {func(in check.Input) { in.Plan.Move, in.Plan.Handover = plan.Evict, nil }, 30 * nodes},
		"one is evicted":  {func(in check.Input) { in.Pods[0].Annotations["kubernetes.io/ingress-bandwidth"] = "1M" }, 30},
		"readiness is watched": {func(in check.Input) {
			for _, pod := range in.Pods {
				pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 3, TimeoutSeconds: 1}
			}
		}, 32 * nodes},
	} {
		if got := seconds(c.change) - inPlace; got != c.more {
			t.Errorf("%s: %d s more than in place, want %d", name, got, c.more)
		}
	}
}

func TestEstimateFollowsHowFastAgentsStart(t *testing.T) {
	seconds := func(agentStart time.Duration) int {
		in, created := checktest.Healthy(), time.Unix(1e9, 0)
		in.Pods = append(in.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "kube-system", Name: "agent", CreationTimestamp: metav1.NewTime(created),
				OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{HostNetwork: true},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(created.Add(agentStart))},
			}},
		})
		_, estimate := forecast(in, Pace{})
		return estimate.Seconds
	}
	nodes := len(checktest.Healthy().Inventory.Nodes)
	for _, c := range []struct {
		from, to time.Duration
		more     int
	}{
		{time.Second, 2 * time.Second, 10 + 2*nodes + 3*nodes},
		{10 * time.Second, 11 * time.Second, 2 * nodes}, // our own pods pull no image
		{15 * time.Second, time.Hour, 0},                // that one has been unready since
	} {
		if got := seconds(c.to) - seconds(c.from); got != c.more {
			t.Errorf("agents that start in %s, not %s, add %d s, want %d", c.to, c.from, got, c.more)
		}
	}
}
