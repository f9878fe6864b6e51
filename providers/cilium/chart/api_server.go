package chart

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"example.com/cni-migrate/internal/helm"
	"example.com/cni-migrate/internal/inventory"
	"example.com/cni-migrate/internal/kube"
)

// apiServerValue is the API server's address. If it is "auto", the chart looks the address up in a ConfigMap whenever Helm
// installs or upgrades the release.
const apiServerValue = "k8sServiceHost"

// clusterInfo returns the ConfigMap that the chart looks up, if it does.
func clusterInfo(values helm.Values) (name types.NamespacedName, lookedUp bool) {
	text := func(path string) string {
		value, _ := values[path].(string)
		return value
	}
	return types.NamespacedName{
		Namespace: cmp.Or(text("k8sServiceLookupNamespace"), metav1.NamespacePublic),
		Name:      cmp.Or(text("k8sServiceLookupConfigMapName"), "cluster-info"),
	}, text(apiServerValue) == "auto"
}

// withoutLookup returns values that render with no cluster. Such a render is only read, and never applied.
func withoutLookup(values helm.Values) helm.Values {
	if _, lookedUp := clusterInfo(values); lookedUp {
		values = values.Clone()
		values.Set(apiServerValue, "api-server.invalid")
	}
	return values
}

// plannedLookupConflicts says why the chart's lookup would fail. Saved files may merely lack the ConfigMap.
func plannedLookupConflicts(inv *inventory.Inventory, values helm.Values) []string {
	name, lookedUp := clusterInfo(values)
	found := inv.ConfigMap(name.Namespace, name.Name)
	if !lookedUp || found == nil && inv.Files != nil {
		return nil
	}
	return lookupConflicts(name, found)
}

// liveLookupConflicts says why the chart's lookup would fail now.
func liveLookupConflicts(ctx context.Context, cluster *kube.Cluster, values helm.Values) ([]string, error) {
	name, lookedUp := clusterInfo(values)
	if !lookedUp {
		return nil, nil
	}
	found, err := cluster.Typed.CoreV1().ConfigMaps(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return lookupConflicts(name, nil), nil
	} else if err != nil {
		return nil, fmt.Errorf("read ConfigMap %s for %s=auto: %w", name, apiServerValue, err)
	}
	return lookupConflicts(name, found), nil
}

func lookupConflicts(name types.NamespacedName, found *corev1.ConfigMap) []string {
	var problem string
	switch {
	case found == nil:
		problem = "does not exist"
	case !namesServer(found.Data["kubeconfig"]):
		problem = "has no kubeconfig whose server is https://NAME:PORT or https://IPV4:PORT"
	default:
		return nil
	}
	return []string{fmt.Sprintf("%s (cannot be auto, since ConfigMap %s %s; set it and k8sServicePort to the API server's address)",
		apiServerValue, name, problem)}
}

// namesServer reports whether the chart can read an address from a kubeconfig. It splits the first server's URL at each colon.
func namesServer(kubeconfig string) bool {
	var config clientcmdv1.Config
	if err := yaml.Unmarshal([]byte(kubeconfig), &config); err != nil || len(config.Clusters) == 0 {
		return false
	}
	server := config.Clusters[0].Cluster.Server
	address, err := url.Parse(server)
	return err == nil && server == "https://"+address.Host && address.Port() != "" && strings.Count(address.Host, ":") == 1
}
