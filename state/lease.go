package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"example.com/cni-migrate/internal/fault"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/mark"
)

var errLeaseLost = errors.New("lost the Lease, so another runner may be at work")

// Lease admits one holder at a time.
type Lease struct {
	Cluster  *kube.Cluster
	Name     string
	Duration time.Duration
	// Standby waits for a live holder to go, where a command would be refused.
	Standby bool
}

// Hold runs work while it holds the Lease, having waited out a holder that died. If the Lease is lost,
// work's context ends and the cluster connection takes no more writes.
func (l Lease) Hold(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	machine, _ := os.Hostname()
	lock := &watchedLock{lease: l, log: zerolog.Ctx(ctx), refuse: stop, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: kube.System, Name: l.Name},
		Labels:     mark.Labels("lease"),
		Client:     l.Cluster.Typed.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: fmt.Sprintf("%s pid %d (%s)", machine, os.Getpid(), rand.String(5))},
	}}
	acquired, ended := make(chan struct{}), make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: l.Duration, RenewDeadline: l.Duration * 8 / 10, RetryPeriod: l.Duration / 10,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(acquired) },
			OnStoppedLeading: func() { stop(errLeaseLost) },
		},
	})
	if err != nil {
		return err
	}
	// Renewal outlasts Ctrl-C, so that work can still record why it stopped.
	renewing, stopRenewing := context.WithCancel(kube.Unfenced(context.WithoutCancel(ctx)))
	go func() {
		defer close(ended)
		elector.Run(renewing)
	}()
	defer func() {
		stopRenewing()
		<-ended
		lock.heldUntil.Store(0)
		l.release(context.WithoutCancel(renewing), lock.Identity())
	}()
	var giveUp <-chan time.Time
	if !l.Standby {
		giveUp = time.After(l.Cluster.Patience + l.Duration)
	}
	select {
	case <-acquired:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-giveUp:
		return fmt.Errorf("could not take Lease %s/%s; check that the API server answers", kube.System, l.Name)
	}
	// The fence stays up for good: Helm goes on writing in the background after its context has ended.
	l.Cluster.Fence(lock.held)
	return work(ctx)
}

// release deletes the Lease, which would otherwise outlive the run. If that fails, it expires.
func (l Lease) release(ctx context.Context, identity string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	leases := l.Cluster.Typed.CoordinationV1().Leases(kube.System)
	_ = kube.OnConflict(func() error {
		lease, err := leases.Get(ctx, l.Name, metav1.GetOptions{})
		if err != nil || lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity != identity {
			return err
		}
		return leases.Delete(ctx, l.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	})
}

// Holder names who holds the Lease, by this machine's clock, or returns "".
func (l Lease) Holder(ctx context.Context) (string, error) {
	lease, err := l.Cluster.Typed.CoordinationV1().Leases(kube.System).Get(ctx, l.Name, metav1.GetOptions{})
	if err != nil {
		return "", kube.IgnoreNotFound(err)
	}
	held := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if time.Since(held.RenewTime.Time) > time.Duration(held.LeaseDurationSeconds)*time.Second {
		return "", nil
	}
	return held.HolderIdentity, nil
}

// watchedLock learns two things that the elector does not tell: that another holder is alive, and
// until when the Lease is surely ours.
type watchedLock struct {
	resourcelock.Interface
	lease  Lease
	log    *zerolog.Logger
	refuse func(error)

	rival     *resourcelock.LeaderElectionRecord
	announce  sync.Once
	heldUntil atomic.Int64
	// lost stays set. The elector would take the Lease again, after a rival has come and gone.
	lost atomic.Bool
}

func (w *watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := w.Interface.Get(ctx)
	if err != nil || record.HolderIdentity == "" || record.HolderIdentity == w.Identity() {
		return record, raw, w.judge(err)
	}
	switch {
	case w.heldUntil.Load() != 0:
		return nil, nil, w.lose()
	case w.lease.Standby:
	case w.rival != nil && w.renewedTwice(record):
		w.refuse(fault.Refused("another migrate is at work (%s); follow it with \"migrate status\", or stop it with \"migrate pause\"", record.HolderIdentity))
	default:
		w.announce.Do(func() { w.log.Info().Msgf("waiting to see whether %s still holds the Lease", record.HolderIdentity) })
	}
	if w.rival == nil || w.rival.HolderIdentity != record.HolderIdentity {
		w.rival = record
	}
	return record, raw, nil
}

// renewedTwice tells a live rival from a dead one whose last renewal was still in flight.
func (w *watchedLock) renewedTwice(record *resourcelock.LeaderElectionRecord) bool {
	period := time.Duration(record.LeaseDurationSeconds) * time.Second / 10
	return record.HolderIdentity == w.rival.HolderIdentity && record.RenewTime.Sub(w.rival.RenewTime.Time) >= 2*period
}

func (w *watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if w.heldUntil.Load() != 0 {
		return w.lose()
	}
	return w.renewed(record, w.Interface.Create(ctx, record))
}

func (w *watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return w.renewed(record, w.Interface.Update(ctx, record))
}

func (w *watchedLock) renewed(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		w.heldUntil.Store(record.RenewTime.Add(w.lease.Duration).UnixNano())
	}
	return w.judge(err)
}

func (w *watchedLock) judge(err error) error {
	if apierrors.IsForbidden(err) {
		w.refuse(fault.Refused("cannot take the Lease: %w; use an account with the rights that docs/rbac.md lists", err))
	}
	return err
}

// held goes by the wall clock, which unlike a timer goes on while a laptop sleeps.
func (w *watchedLock) held() error {
	if w.lost.Load() || time.Now().UnixNano() >= w.heldUntil.Load() {
		return w.lose()
	}
	return nil
}

func (w *watchedLock) lose() error {
	w.lost.Store(true)
	w.refuse(errLeaseLost)
	return errLeaseLost
}
