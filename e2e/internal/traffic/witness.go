// Package traffic sends steady traffic through a lab and judges what becomes of it, knowing nothing of the product.
package traffic

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/e2e/internal/traffic/wire"
)

// A Witness is the traffic of one lab. A lab takes only one in its life.
type Witness struct {
	lab     *lab.Lab
	ledger  *ledger
	births  births
	drops   dropTrace
	outside []*lab.Daemon

	cancel     context.CancelFunc
	background sync.WaitGroup
	stopOnce   sync.Once
}

// Start deploys the servers and clients, and returns once every flow is steady, with the counts at zero.
// The context bounds only the start. Call Stop before closing the lab.
func Start(ctx context.Context, l *lab.Lab) (*Witness, error) {
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	w := &Witness{lab: l, cancel: cancel, ledger: &ledger{dir: filepath.Join(l.Dir, "traffic"), kinds: kindsOf(l), dormant: !l.Enforces(), offsets: map[string]int64{}}}
	w.background.Go(func() { w.births.watch(background, l.Client) })
	w.background.Go(func() { w.drops.follow(background, l) })
	if err := w.start(ctx, background); err != nil {
		w.halt()
		return nil, fmt.Errorf("start the witness: %w", err)
	}
	return w, nil
}

func (w *Witness) start(ctx, background context.Context) error {
	if err := os.Mkdir(w.ledger.dir, 0o755); err != nil {
		return err
	}
	manifest, err := shopManifest(w.lab, w.lab.NodePath(w.ledger.dir))
	if err != nil {
		return err
	}
	if err := w.run(w.lab.StartOutside, "outside-server", "serve"); err != nil {
		return err
	}
	if err := w.lab.Apply(ctx, manifest); err != nil {
		return err
	}
	probe := []string{"probe", w.ledger.dir, "outside", strings.Join(w.lab.Families(lab.OutsideAddress), ",")}
	for _, node := range w.lab.Nodes() {
		probe = append(probe, flows(w.lab, wire.NodePort, w.lab.Address(node), nodePort)...)
	}
	if err := w.run(w.lab.StartOutside, "outside-client", probe...); err != nil {
		return err
	}
	if w.lab.Routed() {
		if err := w.startFar(ctx, background); err != nil {
			return err
		}
	}
	if w.lab.ByKubeadm() {
		if err := w.startStock(ctx, background); err != nil {
			return err
		}
	}
	if err := w.lab.AwaitWorkloads(ctx, Namespace); err != nil {
		return err
	}
	if err := w.AwaitSteady(ctx); err != nil {
		return err
	}
	for _, node := range w.lab.Nodes() {
		if _, err := w.lab.On(ctx, node, "sh", "-c", forgetUnanswered); err != nil {
			return err
		}
	}
	return w.AwaitSteady(ctx)
}

// forgetUnanswered is for clients that started before kube-proxy knew their Service. For two minutes, conntrack would send
// any later SYN from the same port to the Service's address untranslated. conntrack fails if it finds nothing to delete.
const forgetUnanswered = `for family in ipv4 ipv6; do
	said=$(conntrack --delete --family $family --proto tcp --state SYN_SENT 2>&1) || case $said in *" 0 flow entries"*) ;; *) echo "$said"; exit 1 ;; esac
done`

func (w *Witness) run(start func(string, ...string) (*lab.Daemon, error), name string, args ...string) error {
	d, err := start(name, append([]string{w.lab.Kit.Programs["witness"]}, args...)...)
	if err == nil {
		w.outside = append(w.outside, d)
	}
	return err
}

// AwaitSteady waits for 3 seconds in which every kind is tried and none fails, and then resets the counts.
// It is for after a disruption that the caller means not to count.
func (w *Witness) AwaitSteady(ctx context.Context) error {
	return lab.Await(ctx, "steady traffic", 2*time.Minute, func(ctx context.Context) error {
		w.Reset()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(3 * time.Second):
		}
		defer w.Reset()
		return w.Tally().Err()
	})
}

// Tally counts the attempts since the last Reset that have a verdict. A dropped SYN takes 1 second to get one and
// an unanswered request 15, so call Stop first for a final count.
func (w *Witness) Tally() Tally {
	tally, _ := w.ledger.read()
	return tally
}

// Reset sets the tally and the moves to zero.
func (w *Witness) Reset() {
	w.ledger.reset()
	w.births.reset()
}

// Enforce has forbidden connections count from now on, in a lab that began with no policy enforced. It resets the counts.
func (w *Witness) Enforce() {
	w.ledger.mu.Lock()
	w.ledger.dormant = false
	w.ledger.mu.Unlock()
	w.Reset()
}

// Stop ends the traffic for good, once every attempt under way has its verdict. The pods stay, and every other
// method still works. It may be called again.
func (w *Witness) Stop() {
	w.stopOnce.Do(func() {
		err := os.WriteFile(filepath.Join(w.ledger.dir, wire.StopFile), nil, 0o644)
		if err == nil {
			err = lab.Await(context.Background(), "the last verdicts", time.Minute, func(context.Context) error { return w.finished() })
		}
		w.ledger.fault(err)
		w.halt()
	})
}

// finished tries the lock that a client holds on its file for as long as it may still write.
func (w *Witness) finished() error {
	paths, err := w.ledger.files()
	if err != nil {
		return err
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), file.Close()); err != nil {
			return fmt.Errorf("%s is still being written: %w", filepath.Base(path), err)
		}
	}
	return nil
}

func (w *Witness) halt() {
	w.cancel()
	w.background.Wait()
	for _, d := range w.outside {
		d.Stop()
	}
}
