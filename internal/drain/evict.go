package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/pods"
)

// askAgain is for refusals that no budget explains, such as a webhook's.
const askAgain = 5 * time.Second

// refusal is the API server's last "not now" to an eviction.
type refusal struct {
	at            time.Time
	budgetVersion string
	message       string
}

func (d *Drainer) family(controller types.UID) family {
	return d.Ledger.family(controller, d.Cluster.PodsOf(controller))
}

// move evicts the chosen pods and waits until they are gone. With mayDefer, it leaves a pod that waits
// for a replacement which cannot be scheduled: that would take the very node we have cordoned.
func (d *Drainer) move(ctx context.Context, chosen func(*corev1.Pod) bool, mayDefer bool) error {
	if d.asked == nil {
		d.asked, d.refused, d.owners = sets.New[types.UID](), map[types.UID]refusal{}, map[types.UID]*owner{}
	}
	// Should the switch not have worked, pods would come back on the old network without end.
	present := sets.New[types.UID]()
	topics := []kube.Topic{kube.OnNode(d.Node)}
	for _, pod := range d.Cluster.PodsOn(d.Node) {
		present.Insert(pod.UID)
		if !d.Leaving(pod) || !chosen(pod) {
			continue
		}
		if controller := pods.Controller(pod); controller != "" && !pods.OwnedBy(pod, "DaemonSet") {
			topics = append(topics, kube.About(controller))
		}
		for _, budget := range Covering(d.Cluster.Budgets(pod.Namespace), pod) {
			topics = append(topics, kube.About(budget.UID))
		}
	}
	var held bool
	err := d.Cluster.Until(ctx, func() (string, error) {
		left := slices.DeleteFunc(d.Cluster.PodsOn(d.Node), func(pod *corev1.Pod) bool {
			return !present.Has(pod.UID) || !d.Leaving(pod) || !chosen(pod)
		})
		if err := d.refuseLosses(left); err != nil {
			return "", err
		}
		defer d.yieldTurn()
		var obstacles, ending []string
		for _, pod := range left {
			obstacle, err := d.advance(ctx, pod)
			switch {
			case err != nil:
				return "", err
			case obstacle == "":
				ending = append(ending, pods.Name(pod)+" to end")
			case !mayDefer || !d.family(pods.Controller(pod)).stuck:
				obstacles = append(obstacles, pods.Name(pod)+", "+obstacle)
			}
		}
		held = len(obstacles) > 0
		return kube.Pending("%s", append(obstacles, ending...)), nil
	}, topics...)
	still := d.Cluster.PodsOn(d.Node)
	for uid := range d.asked {
		if !slices.ContainsFunc(still, func(pod *corev1.Pod) bool { return pod.UID == uid }) {
			d.Ledger.forget(uid)
		}
	}
	if _, late := errors.AsType[kube.Timeout](err); late && held {
		return fmt.Errorf("%w; let it finish, scale it up or loosen its budget", err)
	}
	return err
}

func (d *Drainer) yieldTurn() {
	if d.endTurn != nil {
		d.endTurn()
	}
}

func (d *Drainer) lossOf(pod *corev1.Pod, passes bool) (Loss, bool) {
	for _, loss := range Losses() {
		if loss.Passes == passes && loss.Threatens(pod) && !d.Waivers.Cover(loss.Check, pods.Workload(pod)) {
			return loss, true
		}
	}
	return Loss{}, false
}

func (d *Drainer) refuseLosses(left []*corev1.Pod) error {
	for _, pod := range left {
		if loss, found := d.lossOf(pod, false); found && pod.DeletionTimestamp == nil {
			return fmt.Errorf("%s was not moved, because %s; %s, or accept it with --waive %s=%s",
				pods.Name(pod), loss.Message, loss.Remedy, loss.Check, pods.Workload(pod))
		}
	}
	return nil
}

// advance sends the pod on its way if it may go, and otherwise says what holds it.
func (d *Drainer) advance(ctx context.Context, pod *corev1.Pod) (obstacle string, err error) {
	controller := pods.Controller(pod)
	if pod.DeletionTimestamp != nil || d.asked.Has(pod.UID) {
		d.disturb(pod)
		return "", nil
	}
	if loss, found := d.lossOf(pod, true); found {
		return fmt.Sprintf("a running Job (--waive %s=%s evicts it)", loss.Check, pods.Workload(pod)), nil
	}
	if pods.Static(pod) {
		d.asked.Insert(pod.UID)
		return "", d.RestartStatic(ctx, pod)
	}
	family, claimed := d.Ledger.claim(pod, d.Cluster.PodsOf(controller))
	if !claimed {
		return "the last Ready pod of its workload while another starts", nil
	}
	if obstacle, err = d.evict(ctx, pod); obstacle != "" || err != nil {
		d.Ledger.forget(pod.UID)
		return obstacle, err
	}
	d.asked.Insert(pod.UID)
	if d.owners[controller] == nil && controller != "" && pods.Ready(pod) && !pods.OwnedBy(pod, "Job") {
		d.owners[controller] = newOwner(pod, family)
	}
	d.disturb(pod)
	return "", nil
}

func (d *Drainer) disturb(pod *corev1.Pod) {
	if owner := d.owners[pods.Controller(pod)]; owner != nil {
		owner.disturbed, owner.known = time.Now(), false
		// A workload of one has no sibling to wait for.
		if owner.ready > 1 {
			d.Ledger.disturb(pod)
		}
	}
}

// evict asks the API server, which alone rules on budgets. After a refusal it asks again only when the
// budget has changed.
func (d *Drainer) evict(ctx context.Context, pod *corev1.Pod) (obstacle string, err error) {
	var budget policyv1.PodDisruptionBudget
	if budgets := Covering(d.Cluster.Budgets(pod.Namespace), pod); len(budgets) > 1 {
		return fmt.Sprintf("covered by both budgets %s and %s, so that it cannot be evicted", pods.Name(budgets[0]), pods.Name(budgets[1])), nil
	} else if len(budgets) == 1 {
		budget = *budgets[0]
	}
	last, refused := d.refused[pod.UID]
	if !refused || last.budgetVersion != budget.ResourceVersion || time.Since(last.at) > askAgain {
		if d.endTurn == nil {
			d.endTurn = d.Ledger.takeTurn()
		}
		// The precondition spares a StatefulSet's new pod of the same name, which kubectl's own call would not.
		err := d.Cluster.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
			SubResource("eviction").MaxRetries(0).Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		}).Do(ctx).Error()
		switch {
		case err == nil:
			zerolog.Ctx(ctx).Debug().Str("pod", pods.Name(pod)).Msg("evicted")
			return "", nil
		case apierrors.IsNotFound(err):
			return "", nil
		case !kube.Transient(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			return "", fmt.Errorf("evict %s: %w", pods.Name(pod), err)
		}
		last = refusal{time.Now(), budget.ResourceVersion, err.Error()}
		d.refused[pod.UID] = last
	}
	if budget.Name != "" {
		return fmt.Sprintf("held by budget %s (%d disruptions allowed)", pods.Name(&budget), budget.Status.DisruptionsAllowed), nil
	}
	return "whose eviction was refused: " + last.message, nil
}
