package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/e2e/internal/proxy"
	"example.com/cni-migrate/e2e/internal/sim"
	"example.com/cni-migrate/internal/inplace"
)

// simulateInPlace returns a cluster whose start moves pods in place. Its node agent is a stand-in.
func simulateInPlace(t testing.TB, nodes int) simulated { return simulate(t, nodes).movingInPlace() }

func (s simulated) movingInPlace() simulated {
	s.playRunnerPods()
	s.install = append(s.install, "--move", "in-place", "--image", runnerImage)
	return s
}

func (s simulated) expectAllUntouched(pods []corev1.Pod) {
	s.t.Helper()
	for _, pod := range pods {
		s.expectUntouched(pod)
	}
}

func probed(manifest string) string {
	return strings.Replace(manifest, "image: sim.test/main", "image: sim.test/main, readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}", 1)
}

func TestSimMovesInPlaceThereAndBack(t *testing.T) {
	t.Parallel()
	s := simulateInPlace(t, 2)
	s.apply(workload("StatefulSet", "lone", 1, "") + budget("lone", "maxUnavailable: 0") +
		withPodLabel(workload("Deployment", "stubborn", 2, ""), sim.Declines))
	initial, kept := s.world(), s.pods("app,app!=stubborn")

	s.launch(s.start()...).expect(0, "cannot be moved in place, since the test says so")
	s.expectAllUntouched(kept)
	same(t, "the evictions of what the agent declined", 2, s.Ended("stubborn"))

	t.Log("a rollback hands those back, and evicts the others")
	s.succeeds("rollback", "--yes")
	s.expectAllUntouched(kept)
	same(t, "the pods on Cilium", 0, len(s.HandedOver()))
	s.becomes("the state before start", initial)

	s.succeeds(s.start()...)
	values := s.succeeds("cleanup", "--yes").stdout.String()
	s.expectAllUntouched(kept)
	expectPhrases(t, "the values", values, "ipv4-service-range: 10.244.0.0/16 # routes the addresses of the pods that were moved in place")
	expectPhrases(t, "the status", s.succeeds("status", "-o", "json").stdout.String(), `"oldAddresses"`, `"extraConfig.ipv4-service-range"`)
	for _, pod := range s.pods("") {
		same(t, "our annotation on "+pod.Name, "", pod.Annotations["cni-migrate/served-by"])
	}
}

func TestSimCiliumNeverForgetsAPodThatIsHandedBack(t *testing.T) {
	t.Parallel()
	s := simulateInPlace(t, 2)
	s.apply(workload("StatefulSet", "lone", 1, on("n1")))
	pod := s.awaitPod("lone")
	endpoint := func() (uid types.UID, shadow string) {
		found, err := s.Dynamic.Resource(sim.Endpoints).Namespace(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
		must(t, err)
		return found.GetUID(), found.GetLabels()["cni-migrate/shadow"]
	}
	s.succeeds(s.start()...)
	before, _ := endpoint()

	s.succeeds("rollback", "--yes", "--node", "n1")
	after, shadow := endpoint()
	same(t, "the endpoint", before, after)
	same(t, "whether it is a shadow", "true", shadow)
}

func TestSimHandsAPodBackThatTurnsUnready(t *testing.T) {
	t.Parallel()
	s := simulateInPlace(t, 2)
	s.apply(withPodLabel(probed(workload("StatefulSet", "touchy", 1, on("n1"))), sim.NeverReadyOnCilium))
	pod := s.awaitPod("touchy")

	t.Log("a kill during the watch does not end it")
	running := s.prepareMigrate(s.start()...)
	s.proxy.Judge(func(r proxy.Request) proxy.Verdict {
		if r.Method == http.MethodDelete && strings.HasPrefix(r.Name, "cni-migrate-hand-over") && slices.ContainsFunc(s.HandedOver(),
			func(moved inplace.Pod) bool { return moved.UID == pod.UID }) {
			return proxy.Verdict{LoseReply: running.kill}
		}
		return proxy.Verdict{}
	})
	running.run().expect(-1)
	s.proxy.Judge(nil)
	s.expireLease()
	s.launch("resume").expect(1, "default/touchy-0 turned unready after its handover, and was handed back", "--waive unready-replacements=default/touchy")
	must(t, s.AwaitWorkloads(t.Context()))
	s.expectUntouched(pod)

	s.succeeds("resume", "--waive", "unready-replacements=default/touchy")
	s.expectUntouched(pod)
}

func TestSimEvictsAfterTheTrialInPlaceHasFailed(t *testing.T) {
	t.Parallel()
	s := simulateInPlace(t, 2)
	for node := range s.Hosts() {
		s.ChangeHost(node, func(host *sim.Host) { host.OtherLayout = true })
	}
	before := s.pods("app")
	s.launch(s.start()...).expect(1, "not the known one", "migrate resume --move evict")
	s.expectAllUntouched(before)
	s.succeeds("resume", "--move", "evict")
	s.expectNoPodIn(sim.CalicoNet)
}

func TestSimRefusesToMoveInPlaceUnprepared(t *testing.T) {
	t.Parallel()
	s := simulate(t, 2)
	s.launch(s.start("--move", "auto")...).expect(3, "in-place-needs-image")
	s.succeeds(s.start("--stop-after", "1")...)
	s.launch("resume", "--move", "auto", "--image", runnerImage).expect(2, "not prepared to move pods in place")
}

// TestSimKillSweepInPlace takes the steps that only a run which moves pods in place has, or that it changes.
func TestSimKillSweepInPlace(t *testing.T) {
	t.Parallel()
	sweep(t, simulateInPlace, regexp.MustCompile(`in-place|old-addresses|verifying|forget`), 1)
}
