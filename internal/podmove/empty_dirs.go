package podmove

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/plan"
	"example.com/cni-migrate/internal/pods"
)

// plainRuntimes are the RuntimeClasses that are known to write an emptyDir to the node's own directory.
// Kata Containers and gVisor may keep it inside the sandbox, and that directory then stays empty.
var plainRuntimes = []string{"", "runc", "crun", "nvidia"}

func hidesVolumes(pod *corev1.Pod) bool {
	return pod.Spec.RuntimeClassName != nil && !slices.Contains(plainRuntimes, *pod.Spec.RuntimeClassName)
}

// needsEvidence reports whether the pod may be evicted only if its node finds its volumes empty.
func needsEvidence(pod *corev1.Pod, waivers plan.Waivers) bool {
	return pod.DeletionTimestamp == nil && len(undecidedVolumes(pod)) > 0 && !waivers.Cover(EmptyDirData, pods.Workload(pod))
}

// VolumesToRead returns the pods' emptyDir volumes that neither the API nor a waiver decides, and that a node can.
func VolumesToRead(moving []*corev1.Pod, waivers plan.Waivers) []host.EmptyDir {
	var volumes []host.EmptyDir
	for _, pod := range moving {
		if !needsEvidence(pod, waivers) || hidesVolumes(pod) {
			continue
		}
		for _, name := range undecidedVolumes(pod) {
			volumes = append(volumes, host.EmptyDir{Pod: pod.UID, Volume: name})
		}
	}
	return volumes
}

// Data is what moving a pod would, or might, erase from its emptyDir volumes.
type Data struct {
	// Detail names each such volume, and says what is known of it.
	Detail string
	// Bytes is the size of what was counted in them.
	Bytes int64
	// Unread is true if the node could tell more, and was not asked.
	Unread bool
}

// DataOf judges the pod's emptyDir volumes by the API, and by what was read on its node. It finds none if all are scratch.
func DataOf(pod *corev1.Pod, read host.EmptyDirs) (data Data, found bool) {
	if pod.DeletionTimestamp != nil {
		return Data{}, false
	}
	var details []string
	for _, name := range undecidedVolumes(pod) {
		contents := read[host.EmptyDir{Pod: pod.UID, Volume: name}]
		switch {
		case hidesVolumes(pod):
			details = append(details, fmt.Sprintf("volume %q cannot be read under the RuntimeClass %s", name, *pod.Spec.RuntimeClassName))
		case contents.State != host.VolumeEmpty:
			details = append(details, fmt.Sprintf("volume %q %s", name, describeContents(contents)))
			data.Bytes += contents.Bytes
			data.Unread = data.Unread || contents.State == host.VolumeUnread
		}
	}
	data.Detail = strings.Join(details, ", ")
	return data, len(details) > 0
}

func describeContents(contents host.Contents) string {
	switch contents.State {
	case host.VolumeCounted:
		return "holds " + describeSize(contents.Bytes)
	case host.VolumePartlyCounted:
		return "holds at least " + describeSize(contents.Bytes)
	case host.VolumeMissing:
		return "was not found on the node"
	case host.VolumeUnreadable:
		return "could not be read on the node"
	}
	return "may hold data"
}

func describeSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, prefixes := float64(bytes)/1024, "KMGTPE"
	for size >= 1024 {
		size, prefixes = size/1024, prefixes[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, prefixes[0])
}
