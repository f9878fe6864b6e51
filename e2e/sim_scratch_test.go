package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/e2e/internal/sim"
)

// write says how many bytes the pod's volume "work" holds. With "", it is empty.
func (s simulated) write(pod corev1.Pod, bytes string) {
	s.t.Helper()
	patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, sim.Written+"work", bytes)
	_, err := s.Client.CoreV1().Pods(pod.Namespace).Patch(s.t.Context(), pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(s.t, err)
}

func TestSimScratchIsToldFromData(t *testing.T) {
	t.Parallel()
	s := simulate(t, 2)
	const volume = "volumes: [{name: work, emptyDir: {}}],"
	s.apply(workload("Deployment", "idle", 1, volume+on("n1")) + workload("Deployment", "store", 1, volume+on("n2")))
	s.awaitPod("idle")
	store := s.awaitPod("store")
	s.write(store, "3145728")

	t.Log("a plan that cannot look blocks for both, and whatever looks refuses only the full one")
	s.launch("plan").expect(3, "emptydir-data (default/idle, default/store)", "--inspect-nodes")
	before := s.world()
	for _, command := range [][]string{append([]string{"plan", "--inspect-nodes"}, s.install...), s.start()} {
		refused := s.launch(command...).expect(3, "emptydir-data (default/store)", `volume "work" holds 3.0 MiB`)
		if strings.Contains(refused.stderr.String(), "also refused") {
			t.Fatalf("%s refused more than the full volume", command[0])
		}
	}
	s.becomes("the cluster after the refusals", before)

	t.Log("an empty volume moves with no waiver, and one that has filled since the checks stops its drain")
	s.write(store, "")
	reached, release := s.holdAt(nodeEnters("n2", "draining"))
	running := s.launch(s.start()...).reaches(reached)
	s.write(store, "12")
	release()
	stopped := []string{"default/" + store.Name + " was not moved", `volume "work" holds 12 B`, "--waive emptydir-data=default/store"}
	running.expect(1, stopped...)
	s.expectUntouched(store)

	t.Log("another machine looks for itself")
	s.elsewhere().launch("resume").expect(1, stopped...)
	s.expectUntouched(store)
	s.write(store, "")
	s.succeeds("resume")
	s.expectNoPodIn(sim.CalicoNet)
}
