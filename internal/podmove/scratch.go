package podmove

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/pods"
)

// The cluster autoscaler's annotations. With either, it deletes a pod's emptyDir volumes whenever it removes the node.
const (
	safeToEvict        = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeToEvictVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// deschedulerEvict has the descheduler evict a pod despite its local storage. The descheduler ignores the value,
// but people who write "false" mean the opposite.
const deschedulerEvict = "descheduler.alpha.kubernetes.io/evict"

// injectedVolume matches the names of the volumes that service meshes and tracing agents add to a pod,
// and fill anew at each start.
var injectedVolume = regexp.MustCompile(
	`\A(istio-(data|envoy)|(workload|credential)-socket|workload-certs|` +
		`linkerd-[a-z-]+|kuma-(init|sidecar)-tmp|consul-connect-inject-data|` +
		`(opentelemetry|datadog)-auto-instrumentation[a-z-]*)\z`)

// undecidedVolumes names the emptyDir volumes that moving the pod erases, and that the API does not show to be scratch.
func undecidedVolumes(pod *corev1.Pod) []string {
	var undecided []string
	for _, volume := range pod.Spec.Volumes {
		// One in memory is lost with any restart, as the process' own memory is.
		onDisk := volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault
		if onDisk && losesVolumes(pod) && !allScratch(pod) && !scratch(pod, volume.Name) {
			undecided = append(undecided, volume.Name)
		}
	}
	return undecided
}

// allScratch reports whether none of the pod's emptyDir volumes holds data. A virtual machine's are its launcher's
// sockets, and the pods of Cilium's chart keep only sockets and caches there.
func allScratch(pod *corev1.Pod) bool {
	return pod.Annotations[safeToEvict] == "true" || pod.Annotations[deschedulerEvict] == "true" ||
		pods.VirtualMachine(pod) || pod.Labels["app.kubernetes.io/part-of"] == "cilium"
}

// scratch reports whether the pod's owner, an injector or a well-known add-on vouches for one volume.
func scratch(pod *corev1.Pod, volume string) bool {
	listed := pod.Annotations[safeToEvictVolumes]
	return listed != "" && slices.Contains(strings.Split(listed, ","), volume) ||
		injectedVolume.MatchString(volume) ||
		slices.ContainsFunc(addOns, func(a addOn) bool { return slices.Contains(a.volumes, volume) && a.runsIn(pod) })
}
