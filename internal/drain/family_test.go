package drain

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func member(name string, ready bool) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(),
		OwnerReferences: []metav1.OwnerReference{{UID: "web", Controller: new(true)}}}}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func TestTwoDrainsLeaveAWorkloadOnePod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ledger Ledger
		a, b := member("a", true), member("b", true)
		expect := func(when string, want bool, members ...*corev1.Pod) {
			t.Helper()
			if _, claimed := ledger.claim(b, members); claimed != want {
				t.Errorf("%s: claimed is %t", when, claimed)
			}
			ledger.forget(b.UID)
		}
		expect("at first", true, a, b)
		ledger.claim(a, []*corev1.Pod{a, b})
		expect("before the cache shows the other's eviction", false, a, b)
		ledger.disturb(a)
		expect("before the controller has made a replacement", false, b)
		time.Sleep(controllerLag)
		expect("while that starts", false, b, member("c", false))
		expect("once it is Ready", true, b, member("c", true))
		expect("once the workload is scaled down to one", true, b)
	})
}

func TestADrainWaitsOnlyForItsOwnSuccessors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ledger Ledger
		ours, stays, broken := member("ours", true), member("stays", true), member("broken", false)
		before, _ := ledger.claim(ours, []*corev1.Pod{ours, stays, member("theirs", true), broken})
		o := newOwner(ours, before)
		o.disturbed = time.Now()
		expect := func(when string, want bool, members ...*corev1.Pod) {
			t.Helper()
			members = append(members, stays, broken)
			if _, recovered := o.awaited("n1", members, ledger.family("web", members), func(*corev1.Pod) bool { return false }); recovered != want {
				t.Errorf("%s: recovered is %t", when, recovered)
			}
			time.Sleep(controllerLag)
		}
		expect("before there is a successor", false)
		expect("while it starts", false, member("first", false))
		expect("when it has failed, and another starts", false, member("second", false))
		expect("while that starts", false, member("second", false))
		expect("once it is Ready, though another node's starts", true, member("second", true), member("later", false))
	})
}
