// Package shadow makes Cilium aware of another plugin's pods, by writing for each the CiliumEndpoint
// and CiliumIdentity that an agent would.
package shadow

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/cilium/api/v1/models"
	ciliumlabels "github.com/cilium/cilium/pkg/labels"
	"github.com/cilium/cilium/pkg/labelsfilter"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// reservedPrefix starts the labels that Cilium derives. A pod's own labels of that form are dropped.
	reservedPrefix = "io.cilium.k8s"
	namespaceKey   = "io.kubernetes.pod.namespace"
	namedPortsKey  = reservedPrefix + ".named-ports"
)

// Settings are the agent's options that shape identities.
type Settings struct {
	ClusterName string   `json:"clusterName"`
	ClusterID   int      `json:"clusterID,omitempty"`
	MaxClusters int      `json:"maxClusters,omitempty"`
	Labels      []string `json:"labels,omitempty"`
	// NoPortLabels is true for agents that leave named ports out of identities.
	NoPortLabels bool `json:"noPortLabels,omitempty"`
	// NoServiceAccount is true where a CiliumEndpoint has no field for the service account.
	NoServiceAccount bool `json:"noServiceAccount,omitempty"`
}

// SettingsOf reads them from the agent's ConfigMap.
func SettingsOf(config map[string]string) Settings {
	s := Settings{ClusterName: config["cluster-name"], Labels: strings.Fields(config["labels"])}
	s.ClusterID, _ = strconv.Atoi(config["cluster-id"])
	s.MaxClusters, _ = strconv.Atoi(config["max-connected-clusters"])
	return s
}

// ClusterConfig returns the settings that name and number the cluster, by their keys in the agent's ConfigMap.
func (s Settings) ClusterConfig() map[string]string {
	return map[string]string{"cluster-name": cmp.Or(s.ClusterName, "default"), "cluster-id": strconv.Itoa(s.ClusterID),
		"max-connected-clusters": strconv.Itoa(cmp.Or(s.MaxClusters, 255))}
}

// numbers returns the range that the cluster's identities are drawn from: 24 bits, less those of the cluster's id.
func (s Settings) numbers() (first, last int) {
	size := 1 << (24 - bits.Len(uint(cmp.Or(s.MaxClusters, 255))))
	return max(256, s.ClusterID*size), (s.ClusterID+1)*size - 1
}

// Identity is a set of labels, keyed "source:key".
type Identity map[string]string

// List returns the labels as an endpoint lists them.
func (i Identity) List() []string {
	list := make([]string, 0, len(i))
	for key, value := range i {
		if value != "" {
			key += "=" + value
		}
		list = append(list, key)
	}
	slices.Sort(list)
	return list
}

func (i Identity) key() string { return strings.Join(i.List(), ";") }

// Deriver gives a pod the identity that Cilium would. Cilium's own code for that sits in a package too
// heavy to ship, so a test compares the two.
type Deriver struct{ settings Settings }

// NewDeriver sets Cilium's label filter, of which a process has only one.
func NewDeriver(settings Settings) (Deriver, error) {
	return Deriver{settings}, labelsfilter.ParseLabelPrefixCfg(slog.New(slog.DiscardHandler), settings.Labels, nil, "")
}

// Ignores reports whether a pod label of this key is left out of identities.
func (d Deriver) Ignores(key string) bool {
	return !d.Keeps(key) || strings.HasPrefix(key, reservedPrefix)
}

// Keeps reports whether a label of this key, a pod's own or a derived one, passes the filter.
func (Deriver) Keeps(key string) bool {
	kept, _ := labelsfilter.Filter(ciliumlabels.Map2Labels(map[string]string{key: "x"}, ciliumlabels.LabelSourceK8s))
	return len(kept) > 0
}

// Identity returns the labels of the pod's identity.
func (d Deriver) Identity(pod *corev1.Pod, namespaceLabels map[string]string) Identity {
	all := map[string]string{}
	maps.Copy(all, pod.Labels)
	maps.DeleteFunc(all, func(key, _ string) bool { return strings.HasPrefix(key, reservedPrefix) })
	for key, value := range namespaceLabels {
		all[reservedPrefix+".namespace.labels."+key] = value
	}
	all[namespaceKey] = pod.Namespace
	all[reservedPrefix+".policy.cluster"] = cmp.Or(d.settings.ClusterName, "default")
	if pod.Spec.ServiceAccountName != "" {
		all[reservedPrefix+".policy.serviceaccount"] = pod.Spec.ServiceAccountName
	}
	kept, _ := labelsfilter.Filter(ciliumlabels.Map2Labels(all, ciliumlabels.LabelSourceK8s))
	identity := Identity{}
	for _, label := range kept {
		identity[label.Source+":"+label.Key] = label.Value
	}
	if d.settings.NoPortLabels {
		return identity
	}
	for i, value := range packPorts(namedPorts(pod)) {
		key := ciliumlabels.LabelSourceGenerated + ":" + namedPortsKey
		if i > 0 {
			key += "-" + strconv.Itoa(i)
		}
		identity[key] = value
	}
	return identity
}

// namedPorts returns them by name. Init containers do not count, and of two with one name the last wins.
func namedPorts(pod *corev1.Pod) []models.Port {
	byName := map[string]models.Port{}
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name != "" {
				byName[port.Name] = models.Port{Name: port.Name, Port: uint16(port.ContainerPort),
					Protocol: string(cmp.Or(port.Protocol, corev1.ProtocolTCP))}
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b models.Port) int { return cmp.Compare(a.Name, b.Name) })
}

// packPorts fills as few label values as it can, in order.
func packPorts(ports []models.Port) []string {
	var values []string
	for _, port := range ports {
		text := fmt.Sprintf("%s.%s.%d", port.Name, port.Protocol, port.Port)
		if last := len(values) - 1; last >= 0 && len(values[last]+"_"+text) <= validation.LabelValueMaxLength {
			values[last] += "_" + text
		} else {
			values = append(values, text)
		}
	}
	return values
}
