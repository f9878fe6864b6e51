package podmove

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/host"
)

const holdsData = `was not moved, because moving these pods erases their emptyDir volumes: volume "tmp" holds 2.0 KiB; save what they hold`

func (f *fakeCluster) expectReads(want int) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reads != want {
		f.t.Errorf("the node was asked %d times, want %d", f.reads, want)
	}
}

func (f *fakeCluster) fill(filled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.filled = filled
}

func TestADrainAsksTheNodeOnlyAboutUndecidedVolumes(t *testing.T) {
	tmp, evicted := emptyDirs("tmp"), []string{"record", "evict a"}
	for name, c := range map[string]struct {
		objects objects
		filled  bool
		waivers []string
		reads   int
		writes  []string
		err     string
	}{
		"no volume":     {objects: objects{oldPod("a")}, writes: evicted},
		"safe to evict": {objects: objects{oldPod("a", tmp, annotated(safeToEvict, "true"))}, filled: true, writes: evicted},
		"waived":        {objects: objects{oldPod("a", tmp)}, filled: true, waivers: []string{EmptyDirData}, writes: evicted},
		"two empty ones": {objects: objects{oldPod("a", tmp), oldPod("b", tmp, ownedBy("ReplicaSet", "b"))},
			reads: 1, writes: append(evicted, "evict b")},
		"a full one":   {objects: objects{oldPod("a", tmp)}, filled: true, reads: 1, writes: []string{"record"}, err: holdsData},
		"in a sandbox": {objects: objects{oldPod("a", tmp, runtimeClass("kata"))}, writes: []string{"record"}, err: "RuntimeClass kata"},
	} {
		runInBubble(t, name, func(t *testing.T) {
			f := newFakeCluster(t, c.objects...)
			f.fill(c.filled)
			expectError(t, f.drainer(c.waivers...).Rest(t.Context()), c.err)
			f.expectWrites(c.writes...)
			f.expectReads(c.reads)
		})
	}
}

func TestVolumesAreReadAgainAfterAWait(t *testing.T) {
	// Each holds the pod "b" back, and returns what lets it go.
	for cause, hold := range map[string]func(*fakeCluster, *Drainer) func(){
		"a PodDisruptionBudget": func(f *fakeCluster, _ *Drainer) func() {
			f.refusal = refusedByPDB
			return func() {
				f.mu.Lock()
				f.refusal = nil
				f.mu.Unlock()
				allowing := pdb("web")
				allowing.ResourceVersion, allowing.Status.DisruptionsAllowed = "2", 1
				_, err := f.PolicyV1().PodDisruptionBudgets("shop").Update(f.t.Context(), allowing, metav1.UpdateOptions{})
				f.must(err)
			}
		},
		"the last Ready pod": func(f *fakeCluster, _ *Drainer) func() {
			f.replicas = 2
			f.must(f.Tracker().Add(oldPod("a")))
			return func() { f.must(f.Tracker().Add(oldPod("c", moved))) }
		},
		"other nodes' turns": func(_ *fakeCluster, d *Drainer) (end func()) {
			for range nodesEvictingAtOnce {
				end = d.Ledger.takeTurn()
			}
			return end
		},
	} {
		for outcome, want := range map[string]string{"still empty": "", "filled": "shop/b " + holdsData} {
			runInBubble(t, cause+", "+outcome, func(t *testing.T) {
				f := newFakeCluster(t, oldPod("b", emptyDirs("tmp")), pdb("web"))
				d := f.drainer()
				release := hold(f, d)
				synctest.Wait()
				done := make(chan error)
				go func() { done <- d.Rest(t.Context()) }()
				time.Sleep(patience / 2)
				f.expectReads(1)
				f.fill(want != "")
				release()
				expectError(t, <-done, want)
				f.expectReads(2)
				if _, err := f.CoreV1().Pods("shop").Get(t.Context(), "b", metav1.GetOptions{}); (err == nil) != (want != "") {
					t.Errorf("reading the pod gives %v", err)
				}
				if want != "" && d.Ledger.isEvicted(oldPod("b").UID) {
					t.Error("the pod that stays is still reserved")
				}
			})
		}
	}
}

func TestAPodStaysIfItsNodeCannotBeAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster(t, oldPod("a", emptyDirs("tmp")))
		d := f.drainer()
		d.ReadEmptyDirs = func(context.Context, string, []host.EmptyDir) (host.EmptyDirs, error) { return nil, host.ErrNodeGone }
		err := d.Rest(t.Context())
		expectError(t, err, "--waive emptydir-data=shop/web")
		if !errors.Is(err, host.ErrNodeGone) {
			t.Errorf("%v hides its cause", err)
		}
		f.expectWrites("record")
	})
}

func TestAPodThatGoesWhileItIsReadStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster(t, oldPod("a", emptyDirs("tmp")))
		d := f.drainer()
		d.ReadEmptyDirs = func(_ context.Context, _ string, volumes []host.EmptyDir) (host.EmptyDirs, error) {
			_ = f.Tracker().Delete(corev1.SchemeGroupVersion.WithResource("pods"), "shop", "a")
			synctest.Wait()
			return host.EmptyDirs{volumes[0]: {State: host.VolumeMissing}}, nil
		}
		f.must(d.Rest(t.Context()))
		f.expectWrites("record")
	})
}
