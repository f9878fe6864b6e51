package traffic

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// startFar runs a server and a client behind the router.
func (w *Witness) startFar(ctx, background context.Context) error {
	if err := w.giveBalancerAddress(ctx, "catalog"); err != nil {
		return err
	}
	if err := w.run(w.lab.StartFar, "far-server", "serve"); err != nil {
		return err
	}
	args := slices.Concat([]string{"probe", w.ledger.dir, "far", strings.Join(w.lab.Families(lab.FarAddress), ",")},
		flows(w.lab, wire.ToService, catalogAddress, wire.Port),
		flows(w.lab, wire.ToService, externalAddress, wire.Port)[:1], flows(w.lab, wire.ToService, balancerAddress, wire.Port)[:1])
	for family, kind := range inFamilies(w.lab, wire.ToPods) {
		list := filepath.Join(w.ledger.dir, fmt.Sprint("pods-", family))
		args = append(args, fmt.Sprintf("%s=@%s", kind, list))
		w.background.Go(func() { w.listServers(background, list, family) })
	}
	return w.run(w.lab.StartFar, "far-client", args...)
}

// giveBalancerAddress does for a Service what a load balancer's controller would.
func (w *Witness) giveBalancerAddress(ctx context.Context, service string) error {
	_, err := w.lab.Kubectl(ctx, "--namespace", Namespace, "patch", "service/"+service, "--subresource=status",
		"--patch", `{"status": {"loadBalancer": {"ingress": [{"ip": "`+balancerAddress+`"}]}}}`)
	return err
}

// listServers keeps a file that names the running pods which admit anyone. Those of the DaemonSet are the hard
// case: they are on a node both before its sessions are handed over and after.
func (w *Witness) listServers(ctx context.Context, path string, family int) {
	var store cache.Store
	write := func(any) {
		var lines []string
		for _, object := range store.List() {
			pod := object.(*corev1.Pod)
			ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
			if ready && pod.DeletionTimestamp == nil && slices.Contains([]string{"catalog", "edge"}, pod.Labels["app"]) {
				lines = append(lines, netip.AddrPortFrom(netip.MustParseAddr(pod.Status.PodIPs[family].IP), wire.Port).String())
			}
		}
		w.ledger.fault(errors.Join(os.WriteFile(path+".new", []byte(strings.Join(lines, "\n")), 0o644), os.Rename(path+".new", path)))
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(w.lab.Client.CoreV1().RESTClient(), "pods", Namespace, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: write, DeleteFunc: write, UpdateFunc: func(_, pod any) { write(pod) }},
	})
	informer.RunWithContext(ctx)
}
