package traffic

import (
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

const (
	nearbyAddress = "10.96.0.24"
	cacheAddress  = "169.254.20.10"
)

var (
	//go:embed stock.yaml
	stockObjects string
	//go:embed stock-calico.yaml
	stockPolicies string
)

// startStock adds what clusters commonly have: a webhook, a DNS cache on each node, zones, and Calico's own policies.
func (w *Witness) startStock(ctx, background context.Context) error {
	key, certificate, err := lab.NewKeyPair("admission.admission.svc")
	if err != nil {
		return err
	}
	fill := strings.NewReplacer("$NAMESPACE", Namespace, "$WITNESS_IMAGE", lab.WitnessImage, "$COREDNS_IMAGE", lab.CoreDNSImage,
		"$PROXY_IMAGE", "registry.k8s.io/kube-proxy:"+lab.KubernetesVersion,
		"$DNS_ADDRESS", lab.DNSAddress, "$CACHE_ADDRESS", cacheAddress, "$NEARBY_ADDRESS", nearbyAddress, "$OUTSIDE_ADDRESS", lab.OutsideAddress,
		"$KEY", base64.StdEncoding.EncodeToString(key), "$CERTIFICATE", base64.StdEncoding.EncodeToString(certificate))
	var nodes []string
	for _, node := range w.lab.Nodes() {
		nodes = append(nodes, w.lab.Address(node))
		if _, err := w.lab.Kubectl(ctx, "label", "node", node, corev1.LabelTopologyZone+"="+node); err != nil {
			return err
		}
	}
	if err := errors.Join(w.lab.AdmitOutsideOnly(ctx, wire.Port, nodes), w.lab.Calicoctl(ctx, fill.Replace(stockPolicies)),
		w.lab.Apply(ctx, fill.Replace(stockObjects)), w.giveBalancerAddress(ctx, "front"), w.lab.AwaitWorkloads(ctx, "")); err != nil {
		return err
	}
	w.background.Go(func() { w.ledger.fault(w.callWebhook(background)) })
	return nil
}

// callWebhook has the API server call the webhook twice a second, until the witness stops.
func (w *Witness) callWebhook(ctx context.Context) error {
	records, err := os.Create(filepath.Join(w.ledger.dir, "webhook.jsonl"))
	if err != nil {
		return err
	}
	defer release(records)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "admitted"}}
	for born, ticks := time.Now(), time.Tick(500*time.Millisecond); ; <-ticks {
		record := wire.Record{Sent: time.Now(), Age: time.Since(born), Client: "the API server", Kind: wire.Webhook, Verdict: wire.OK}
		_, err := w.lab.Client.CoreV1().ConfigMaps(Namespace).Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			record.Verdict, record.Detail = wire.Lost, err.Error()
		}
		if err := json.NewEncoder(records).Encode(record); err != nil {
			return err
		}
	}
}

// CheckTopology has each client of the Service with topology hints call it. Every node is a zone with a server of its own.
func (w *Witness) CheckTopology(ctx context.Context) error {
	clients, err := w.lab.Client.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=stranger"})
	if err != nil {
		return err
	}
	for _, pod := range clients.Items {
		out, err := w.lab.Kubectl(ctx, "--namespace", Namespace, "exec", pod.Name, "--", "witness", "where", fmt.Sprint(nearbyAddress, ":", wire.Port))
		if err != nil {
			return err
		}
		if answered := slices.Compact(strings.Fields(out)); !slices.Equal(answered, []string{pod.Spec.NodeName}) {
			return fmt.Errorf("%s on %s was answered from %v", pod.Name, pod.Spec.NodeName, answered)
		}
	}
	return nil
}
