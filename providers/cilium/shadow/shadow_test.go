package shadow

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/cilium/pkg/k8s"
	slimv1 "github.com/cilium/cilium/pkg/k8s/slim/k8s/api/core/v1"
	ciliumlabels "github.com/cilium/cilium/pkg/labels"
	"github.com/cilium/cilium/pkg/labelsfilter"
	"github.com/cilium/cilium/pkg/option"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
)

func randomLabels(random *rand.Rand) map[string]string {
	labels := map[string]string{}
	for _, key := range []string{
		"app", "tier", "app.kubernetes.io/name", "pod-template-hash", "controller-revision-hash",
		"statefulset.kubernetes.io/pod-name",
		"batch.kubernetes.io/controller-uid", "job-name", "topology.kubernetes.io/zone", "kubernetes.io/metadata.name",
		"annotation.x",
		"io.cilium.k8s.policy.serviceaccount", "io.cilium.k8s.namespace.labels.tier", "io.kubernetes.pod.namespace",
		"io.cilium/app",
	} {
		if random.IntN(2) == 0 {
			labels[key] = []string{"", "a", "b.c-d"}[random.IntN(3)]
		}
	}
	return labels
}

func randomPod(random *rand.Rand) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: randomLabels(random)}}
	pod.Spec.ServiceAccountName = []string{"", "default", "web"}[random.IntN(3)]
	container := func() (c corev1.Container) {
		for range random.IntN(6) {
			c.Ports = append(c.Ports, corev1.ContainerPort{
				Name: strings.Repeat(string(rune('a'+random.IntN(4))), random.IntN(16)), ContainerPort: 1 + random.Int32N(65535),
				Protocol: []corev1.Protocol{"", corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}[random.IntN(4)],
			})
		}
		return c
	}
	pod.Spec.Containers, pod.Spec.InitContainers = []corev1.Container{container(), container()}, []corev1.Container{container()}
	return pod
}

// TestIdentityIsCiliums compares with the functions that the agent itself calls.
func TestIdentityIsCiliums(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	option.Config.ClusterName = "prod"
	for _, filter := range [][]string{nil, {"!tier"}, {"app", "job-name"}} {
		deriver, err := NewDeriver(Settings{ClusterName: "prod", Labels: filter})
		if err != nil {
			t.Fatal(err)
		}
		for range 300 {
			pod, namespace := randomPod(random), &metav1.ObjectMeta{Name: "shop", Labels: randomLabels(random)}
			var slim slimv1.Pod
			if err := json.Unmarshal(kube.MustJSON(pod), &slim); err != nil {
				t.Fatal(err)
			}
			ports, all := k8s.GetPodMetadata(slog.New(slog.DiscardHandler), namespace, &slim)
			theirs, _ := labelsfilter.Filter(ciliumlabels.Map2Labels(all, ciliumlabels.LabelSourceK8s))
			for _, label := range k8s.NamedPortsIdentityLabels(ports) {
				theirs[label.Key] = label
			}
			want := theirs.GetModel()
			slices.Sort(want)
			if diff := cmp.Diff(want, deriver.Identity(pod, namespace.Labels).List()); diff != "" ||
				len(ports) != len(namedPorts(pod)) {
				t.Fatalf("with filter %q (-Cilium's +ours):\n%s", filter, diff)
			}
		}
	}
}

func TestIdentityNumbers(t *testing.T) {
	for want, settings := range map[string]Settings{
		"256 65535":     {},
		"131072 196607": {ClusterID: 2, MaxClusters: 255},
		"65536 98303":   {ClusterID: 2, MaxClusters: 511},
	} {
		if got := fmt.Sprint(settings.numbers()); got != want {
			t.Errorf("%+v gives %s, want %s", settings, got, want)
		}
	}
}

func TestOnlyAnOutlivedEndpointIsReplaced(t *testing.T) {
	at := func(minute int) *metav1.Time { return new(metav1.Date(2026, 1, 1, 12, minute, 0, 0, time.UTC)) }
	for name, c := range map[string]struct {
		owner                          types.UID
		created, agentWrote, restarted int
		outlived                       bool
	}{
		"a predecessor's": {"old", 0, 0, 11, true},
		"a successor's, which the cache has not seen": {"new", 20, 20, 11, false},
		"a reboot took the pod to the other plugin":   {"pod", 11, 12, 30, true},
		"a reboot brought it here, and status lags":   {"pod", 11, 30, 12, false},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "pod", CreationTimestamp: *at(10)}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *at(c.restarted)}}}}
		e := endpoint{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: *at(c.created),
			OwnerReferences: []metav1.OwnerReference{{UID: c.owner}},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "cilium-agent", Time: at(c.agentWrote)},
				{Manager: mark.Name, Time: at(59)}}}}
		if got := e.outlivedBy(pod); got != c.outlived {
			t.Errorf("%s: outlived is %t", name, got)
		}
	}
}

func TestOlderAgentsLeaveNamedPortsOutOfIdentities(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 80}}}}}}
	for _, older := range []bool{false, true} {
		deriver, err := NewDeriver(Settings{NoPortLabels: older})
		if got := deriver.Identity(pod, nil).key(); err != nil || strings.Contains(got, namedPortsKey) == older {
			t.Errorf("older %t: got %s (%v)", older, got, err)
		}
	}
}
