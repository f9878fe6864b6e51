package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/pods"
)

// UnreadyReplacements is the waiver for going on although a moved workload has not recovered.
const UnreadyReplacements = "unready-replacements"

// StrandedPods is the waiver for evicting a pod that will stay Pending until someone lifts their cordon.
const StrandedPods = "stranded-pods"

// Loss is something that moving a pod would destroy, and that therefore needs a waiver. The plan and
// the drain judge by this one list, so a pod that appears mid-run is as safe as one that was there.
type Loss struct {
	Check, Message, Remedy string
	// Passes is true if the pod ends by itself, so that a drain can wait for it.
	Passes    bool
	Threatens func(*corev1.Pod) bool
}

// Losses returns every kind of loss.
func Losses() []Loss {
	return []Loss{{
		Check:     "bare-pods",
		Message:   "no controller would bring these pods back",
		Remedy:    "give them a controller or delete them",
		Threatens: func(pod *corev1.Pod) bool { return metav1.GetControllerOf(pod) == nil && !pods.Static(pod) },
	}, {
		Check:   "running-jobs",
		Message: "these Jobs would lose their work, so their nodes go last and wait for them",
		Remedy:  "let them finish, or have them evicted with --waive running-jobs[=OBJECT]",
		Passes:  true, Threatens: func(pod *corev1.Pod) bool { return pods.OwnedBy(pod, "Job") },
	}, {
		Check:   "emptydir-data",
		Message: "moving these pods erases their emptyDir volumes",
		Remedy:  "save what they hold",
		Threatens: func(pod *corev1.Pod) bool {
			// A static pod keeps its volumes, and a Job's go when it ends.
			return !pods.Static(pod) && !pods.OwnedBy(pod, "Job") &&
				slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
		},
	}, {
		Check:   "do-not-disrupt",
		Message: "these pods ask, by annotation, not to be evicted",
		Remedy:  "remove the annotation once they may restart",
		Threatens: func(pod *corev1.Pod) bool {
			return !pods.OwnedBy(pod, "Job") && (pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false" ||
				pod.Annotations["karpenter.sh/do-not-disrupt"] == "true")
		},
	}}
}
