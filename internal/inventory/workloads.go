package inventory

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/cni-migrate/internal/pods"
)

// Template is a pod, or the pattern for pods that may not exist now.
type Template struct {
	Workload string
	Meta     *metav1.ObjectMeta
	Spec     *corev1.PodSpec
}

// Controller is a workload as it is declared.
type Controller struct {
	Kind string
	*metav1.ObjectMeta
	// Replicas is 0 for a kind that has no such number.
	Replicas int
	Template *corev1.PodTemplateSpec
}

// Controllers returns the workloads of Kubernetes' own kinds.
func (inv *Inventory) Controllers() []Controller {
	var all []Controller
	for _, o := range inv.DaemonSets {
		all = append(all, Controller{"DaemonSet", &o.ObjectMeta, 0, &o.Spec.Template})
	}
	for _, o := range inv.Deployments {
		all = append(all, Controller{"Deployment", &o.ObjectMeta, int(*cmp.Or(o.Spec.Replicas, new(int32(1)))), &o.Spec.Template})
	}
	for _, o := range inv.StatefulSets {
		all = append(all, Controller{"StatefulSet", &o.ObjectMeta, int(*cmp.Or(o.Spec.Replicas, new(int32(1)))), &o.Spec.Template})
	}
	for _, o := range inv.Jobs {
		if o.Status.CompletionTime == nil && o.Status.Failed == 0 {
			all = append(all, Controller{"Job", &o.ObjectMeta, 0, &o.Spec.Template})
		}
	}
	for _, o := range inv.CronJobs {
		all = append(all, Controller{"CronJob", &o.ObjectMeta, 0, &o.Spec.JobTemplate.Spec.Template})
	}
	return all
}

// Templates returns all that runs or may come to run on the pod network.
func (inv *Inventory) Templates() []Template {
	var all []Template
	for _, pod := range inv.Pods {
		if pods.Networked(pod) && !pods.Ours(pod) {
			all = append(all, Template{pods.Workload(pod), &pod.ObjectMeta, &pod.Spec})
		}
	}
	for _, c := range inv.Controllers() {
		if !c.Template.Spec.HostNetwork {
			all = append(all, Template{pods.Name(c), &c.Template.ObjectMeta, &c.Template.Spec})
		}
	}
	return all
}

// StandIns returns one pod for each workload that runs all the time, but has none in the files.
func (inv *Inventory) StandIns() []*corev1.Pod {
	if inv.Files == nil {
		return nil
	}
	present := sets.New[string]()
	for _, pod := range inv.Pods {
		present.Insert(pods.Workload(pod))
	}
	var standIns []*corev1.Pod
	for _, c := range inv.Controllers() {
		if !present.Has(pods.Name(c)) && (c.Replicas > 0 || c.Kind == "DaemonSet") {
			standIns = append(standIns, &corev1.Pod{Spec: c.Template.Spec, ObjectMeta: metav1.ObjectMeta{
				Namespace: c.Namespace, Name: c.Name, Labels: c.Template.Labels, Annotations: c.Template.Annotations,
				OwnerReferences: []metav1.OwnerReference{{Kind: c.Kind, Name: c.Name, Controller: new(true)}}}})
		}
	}
	return standIns
}
