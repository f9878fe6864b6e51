package check

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/plan"
)

func TestEmptyDirDataDescribesTheFullestReplica(t *testing.T) {
	in := Input{Inventory: &inventory.Inventory{Files: &inventory.Files{}}, Plan: &plan.Plan{}, Notes: &plan.Notes{}}
	for _, uid := range []types.UID{"a", "b", "c"} {
		in.Pods = append(in.Pods, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: string(uid), UID: uid,
				OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: "db", Controller: new(true)}}},
			Spec: corev1.PodSpec{Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}},
		})
	}
	if got := emptyDirData(in); len(got) != 1 || !strings.Contains(got[0].Remedy, "--inspect-nodes") {
		t.Errorf("with nothing read: %v", got)
	}
	for detail, sizes := range map[string][]int64{"": {0, 0, 0}, `volume "v" holds 9 B`: {0, 9, 5}} {
		in.EmptyDirs = host.EmptyDirs{}
		for i, pod := range in.Pods {
			contents := host.Contents{State: host.VolumeEmpty}
			if sizes[i] > 0 {
				contents = host.Contents{State: host.VolumeCounted, Bytes: sizes[i]}
			}
			in.EmptyDirs[host.EmptyDir{Pod: pod.UID, Volume: "v"}] = contents
		}
		var want []Violation
		if slices.Max(sizes) > 0 {
			want = []Violation{{Object: "shop/db", Detail: detail}}
		}
		if got := emptyDirData(in); !reflect.DeepEqual(got, want) {
			t.Errorf("with %v bytes: got %v, want %v", sizes, got, want)
		}
	}
}
