package podmove

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube/cache"
)

func emptyDirs(names ...string) podOption {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}
	}
}

func annotated(key, value string) podOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func app(namespace, label, value, container string) podOption {
	return func(pod *corev1.Pod) {
		pod.Namespace, pod.Labels = namespace, map[string]string{label: value}
		pod.Spec.Containers = []corev1.Container{{Name: container}}
	}
}

func runtimeClass(name string) podOption {
	return func(pod *corev1.Pod) { pod.Spec.RuntimeClassName = &name }
}

func TestEvidenceInTheAPI(t *testing.T) {
	const name = "app.kubernetes.io/name"
	nothing := func(*corev1.Pod) {}
	for title, c := range map[string]struct {
		pod                podOption
		scratch, undecided names
	}{
		"a name alone":                {nothing, nil, names{"tmp", "cache", "tmp-dir", "socket-dir"}},
		"a sidecar's":                 {nothing, names{"istio-data"}, names{"data"}},
		"safe to evict":               {annotated(safeToEvict, "true"), names{"a", "b"}, nil},
		"not safe to evict":           {annotated(safeToEvict, "false"), nil, names{"a"}},
		"some volumes safe to evict":  {annotated(safeToEvictVolumes, "a,bc"), names{"a", "bc"}, names{"b"}},
		"the descheduler may evict":   {annotated(deschedulerEvict, "true"), names{"a"}, nil},
		"the descheduler should not":  {annotated(deschedulerEvict, "false"), nil, names{"a"}},
		"a static pod":                {static, names{"a"}, nil},
		"metrics-server":              {app("kube-system", "k8s-app", "metrics-server", "metrics-server"), names{"tmp-dir"}, names{"data"}},
		"another metrics-server":      {app("shop", "app", "metrics-server", "graphite"), nil, names{"tmp"}},
		"a CSI controller":            {app("kube-system", "app", "any", "csi-provisioner"), names{"socket-dir"}, names{"tmp"}},
		"Traefik, with certificates":  {app("kube-system", name, "rke2-traefik", "rke2-traefik"), names{"tmp"}, names{"data"}},
		"Traefik in an unknown label": {app("shop", "ingress", "traefik", "web"), nil, names{"tmp"}},
		"Argo CD":                     {app("argocd", name, "argocd-repo-server", "repo-server"), names{"tmp", "var-files"}, nil},
		"Flux":                        {app("flux-system", "app", "source-controller", "manager"), names{"data", "tmp"}, nil},
		"another source-controller":   {app("shop", "app", "source-controller", "manager"), nil, names{"data"}},
		"Prometheus":                  {app("monitoring", name, "prometheus", "prometheus"), nil, names{"prometheus-k8s-db", "storage-volume"}},
		"Redis":                       {app("argocd", name, "argocd-redis-ha", "redis"), nil, names{"data"}},
	} {
		pod := oldPod("a", c.pod, emptyDirs(c.scratch...), emptyDirs(c.undecided...))
		_, _ = cache.Trim(pod)
		if got := undecidedVolumes(pod); !slices.Equal(got, c.undecided) {
			t.Errorf("%s: undecided are %q, want %q", title, got, c.undecided)
		}
	}
}

func TestEachAddOnSaysWhoItIs(t *testing.T) {
	for _, a := range addOns {
		if len(a.apps)+len(a.containers) == 0 || slices.Contains(a.apps, "") {
			t.Errorf("any pod would pass with the volumes %q", a.volumes)
		}
	}
}

func TestEvidenceOnTheNode(t *testing.T) {
	for title, c := range map[string]struct {
		runtime  string
		contents host.Contents
		want     Data
	}{
		"empty":           {contents: host.Contents{State: host.VolumeEmpty}},
		"empty, on a GPU": {runtime: "nvidia", contents: host.Contents{State: host.VolumeEmpty}},
		"in a sandbox": {runtime: "kata", contents: host.Contents{State: host.VolumeEmpty},
			want: Data{Detail: `volume "v" cannot be read under the RuntimeClass kata`}},
		"not read":   {want: Data{Detail: `volume "v" may hold data`, Unread: true}},
		"missing":    {contents: host.Contents{State: host.VolumeMissing}, want: Data{Detail: `volume "v" was not found on the node`}},
		"unreadable": {contents: host.Contents{State: host.VolumeUnreadable}, want: Data{Detail: `volume "v" could not be read on the node`}},
		"a device":   {contents: host.Contents{State: host.VolumeCounted}, want: Data{Detail: `volume "v" holds 0 B`}},
		"many files": {contents: host.Contents{State: host.VolumePartlyCounted, Bytes: 3 << 29},
			want: Data{Detail: `volume "v" holds at least 1.5 GiB`, Bytes: 3 << 29}},
	} {
		pod := oldPod("a", emptyDirs("v"), runtimeClass(c.runtime))
		got, found := DataOf(pod, host.EmptyDirs{{Pod: pod.UID, Volume: "v"}: c.contents})
		if got != c.want || found != (c.want != Data{}) {
			t.Errorf("%s: got %+v (%t), want %+v", title, got, found, c.want)
		}
	}
}
