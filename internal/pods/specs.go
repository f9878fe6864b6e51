package pods

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// HostPath returns where a volume of the pod lies on its node.
func HostPath(spec *corev1.PodSpec, volume, byDefault string) string {
	for _, v := range spec.Volumes {
		if v.Name == volume && v.HostPath != nil {
			return path.Clean(v.HostPath.Path)
		}
	}
	return byDefault
}

// ImageTag returns what follows an image's name, less any digest.
func ImageTag(image string) string {
	name, _, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], "@")
	_, tag, _ := strings.Cut(name, ":")
	return tag
}

// AnyPort reports whether a container of the pod has a port that is chosen.
func AnyPort(spec *corev1.PodSpec, chosen func(corev1.ContainerPort) bool) bool {
	return slices.ContainsFunc(slices.Concat(spec.Containers, spec.InitContainers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, chosen)
	})
}

// HasHostPort reports whether the pod is reached at a port of its node.
func HasHostPort(spec *corev1.PodSpec) bool {
	return AnyPort(spec, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
}
