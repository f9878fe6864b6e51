package podmove

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/kube/cache"
	"example.com/cni-migrate/internal/kube/wait"
	"example.com/cni-migrate/internal/pods"
)

// controllerLag is how long a controller gets to create a replacement before it is asked whether it still wants one.
const controllerLag = 3 * time.Second

// How long the reason to wait for a controller stands while none of its pods changes.
const (
	// rereadSoon is for a reason that the clock alone may end.
	rereadSoon = 400 * time.Millisecond
	// rereadLate is for a replacement that is known, and has yet to become Ready.
	rereadLate = 10 * time.Second
)

// recoveries holds the controllers that a drain still waits for, by UID.
type recoveries map[types.UID]*recovery

// recovery follows a controller that lost a Ready pod to this drain. While other nodes drain too, it may never be as Ready
// as before, so the replacements of this node's pods are told from earlier and later pods. No object records which they are.
type recovery struct {
	workload  string
	daemonSet bool
	// readyBefore and unreadyBefore describe its pods before the first eviction.
	readyBefore   int
	unreadyBefore sets.Set[types.UID]
	// disrupted is when one of its pods on this node was last seen terminating.
	disrupted time.Time
	// replacements are the new pods that were unready up to controllerLag after that. Once allSeen is true, none is added.
	replacements sets.Set[types.UID]
	allSeen      bool
}

func newRecovery(b Baseline, before readiness) *recovery {
	r := &recovery{
		workload: b.Workload, daemonSet: b.Kind == "DaemonSet", readyBefore: before.ready, disrupted: time.Now(),
		unreadyBefore: sets.New[types.UID](), replacements: sets.New[types.UID](),
	}
	for _, pod := range before.unready {
		r.unreadyBefore.Insert(pod.UID)
	}
	return r
}

// expectReplacement has the new pods of the next controllerLag count as replacements.
func (r *recovery) expectReplacement() {
	r.disrupted = time.Now()
	r.allSeen = false
}

// awaited returns a replacement that is not Ready, and whether the workload has recovered from this node's drain.
func (r *recovery) awaited(
	node string, owned []*corev1.Pod, now readiness, cannotStart func(*corev1.Pod) bool,
) (replacement *corev1.Pod, recovered bool) {
	if now.ready >= r.readyBefore {
		return nil, true
	}
	// A replacement that has gone again is followed by another.
	for uid := range r.replacements {
		if !slices.ContainsFunc(owned, func(pod *corev1.Pod) bool { return pod.UID == uid && active(pod) }) {
			r.replacements.Delete(uid)
			r.expectReplacement()
		}
	}
	for _, pod := range now.unready {
		if r.daemonSet && pod.Spec.NodeName != "" && pod.Spec.NodeName != node {
			continue
		}
		if !r.allSeen && !r.unreadyBefore.Has(pod.UID) {
			r.replacements.Insert(pod.UID)
		}
		if r.replacements.Has(pod.UID) && !cannotStart(pod) && (replacement == nil || pod.Name < replacement.Name) {
			replacement = pod
		}
	}
	r.allSeen = time.Since(r.disrupted) >= controllerLag
	return replacement, replacement == nil && r.allSeen
}

// load reads the stored baselines, once. The workloads that an earlier command began to move off this node are then
// awaited like this command's own.
func (d *Drainer) load(ctx context.Context) error {
	if d.recoveries != nil {
		return nil
	}
	if err := d.Ledger.Load(ctx); err != nil {
		return err
	}
	d.recoveries = recoveries{}
	for controller, b := range d.Ledger.baselinesOf(baselineName(d.Node, d.Back)) {
		if b.Kind != "Pod" {
			d.recoveries[controller] = newRecovery(b, readiness{ready: b.Ready})
		}
	}
	return nil
}

// AwaitReplacements waits until the pods that were evicted have Ready replacements, so that a network on which pods
// cannot start costs one node and not all of them.
func (d *Drainer) AwaitReplacements(ctx context.Context) error {
	if err := d.load(ctx); err != nil {
		return err
	}
	topics := []cache.Topic{cache.OnNode(d.Node)}
	for controller, r := range d.recoveries {
		if d.Waivers.Cover(UnreadyReplacements, r.workload) {
			delete(d.recoveries, controller)
		} else {
			topics = append(topics, d.topicOf(controller))
		}
	}
	readings := map[types.UID]reading{}
	inGracePeriod := func() bool {
		for controller := range d.recoveries {
			if d.Cluster.Now().Before(readings[controller].graceEnds) {
				return true
			}
		}
		return false
	}
	condition := func() ([]wait.Blocker, error) { return d.unreadyReplacements(ctx, readings) }
	return d.Cluster.Cache.Until(wait.Excusing(ctx, inGracePeriod), condition, topics...)
}

// reading is why a controller had not recovered at some moment.
type reading struct {
	blocker wait.Blocker
	// graceEnds is when the last grace period ends of its pods that must move, by the API server's clock.
	graceEnds time.Time
	// It stands until then, unless the node or the controller's pods change.
	until   time.Time
	node    *corev1.Node
	changes int
}

// unreadyReplacements returns a blocker for each workload that has not recovered, and stops following the others.
// It rereads only those that have changed, since a change to one wakes every node that waits for it.
func (d *Drainer) unreadyReplacements(ctx context.Context, readings map[types.UID]reading) ([]wait.Blocker, error) {
	blockers, node := make([]wait.Blocker, 0, len(d.recoveries)), d.Cluster.Cache.Node(d.Node)
	for controller := range d.recoveries {
		changes, last := d.Cluster.Cache.Changes(d.topicOf(controller)), readings[controller]
		if last.changes != changes || last.node != node || time.Now().After(last.until) {
			var err error
			if last, err = d.read(ctx, controller); err != nil {
				return nil, err
			}
			last.node, last.changes = node, changes
			readings[controller] = last
		}
		if last.blocker.Reason == "" {
			delete(d.recoveries, controller)
		} else {
			blockers = append(blockers, last.blocker)
		}
	}
	slices.SortFunc(blockers, func(a, b wait.Blocker) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Reason, b.Reason))
	})
	// Two ReplicaSets of one Deployment may say the same.
	return slices.Compact(blockers), nil
}

// topicOf returns the part of the cache in which the controller's replacements appear.
func (d *Drainer) topicOf(controller types.UID) cache.Topic {
	if d.recoveries[controller].daemonSet {
		return cache.OnNode(d.Node)
	}
	return cache.About(controller)
}

// read returns why the controller has not recovered. If it has, the blocker has no reason.
func (d *Drainer) read(ctx context.Context, controller types.UID) (reading, error) {
	r, owned := d.recoveries[controller], d.Cluster.Cache.PodsOf(controller)
	found := reading{until: time.Now().Add(rereadSoon), blocker: wait.Blocker{
		Object: "the replacement of " + r.workload, Remedy: "fix it, or go on with --waive " + UnreadyReplacements + "[=OBJECT]",
	}}
	for _, pod := range owned {
		if d.inGracePeriod(pod) && pod.DeletionTimestamp.After(found.graceEnds) {
			found.graceEnds = pod.DeletionTimestamp.Time
		}
	}
	now := d.Ledger.readiness(owned)
	replacement, recovered := r.awaited(d.Node, owned, now, d.cannotStart)
	switch {
	case replacement != nil:
		found.blocker.Reason = cmp.Or(pods.Obstacle(replacement), reasonNotReady)
		if r.allSeen {
			found.until = time.Now().Add(rereadLate)
		}
	case !recovered:
		found.blocker.Reason = reasonNotReady
	default:
		missing, err := d.lacksReplacement(ctx, controller, now)
		if missing {
			found.blocker.Reason = reasonNotCreated
		}
		return found, err
	}
	return found, nil
}

// cannotStart reports whether waiting for a replacement is of no use: it needs this node, which is gone or which someone
// else has cordoned, or it needs the rollback to reach its own node.
func (d *Drainer) cannotStart(pod *corev1.Pod) bool {
	node := d.Cluster.Cache.Node(d.Node)
	takesNoPods := node == nil || node.Spec.Unschedulable
	return takesNoPods && pods.Unschedulable(pod) || d.awaitsRollback(pod)
}

// lacksReplacement reports whether a controller with no replacement starting still wants one, as when a quota or a
// webhook refuses its pods.
func (d *Drainer) lacksReplacement(ctx context.Context, controller types.UID, now readiness) (bool, error) {
	r := d.recoveries[controller]
	present := now.ready + len(now.unready)
	if present >= r.readyBefore {
		return false, nil
	}
	// Of a DaemonSet, only the pod on this node counts.
	owned := func(pod *corev1.Pod) bool { return pods.Controller(pod) == controller }
	if r.daemonSet && len(d.podsWhere(owned)) > 0 {
		return false, nil
	}
	// A StatefulSet creates no pod while an earlier one is not Ready, and the rollback may reach that one later.
	if slices.ContainsFunc(now.unready, d.awaitsRollback) {
		return false, nil
	}
	b, _ := d.Ledger.baseline(controller)
	scale, err := d.Ledger.replicas(ctx, b)
	return scale.wanted > present, err
}
