package podmove

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	"example.com/cni-migrate/internal/host"
	"example.com/cni-migrate/internal/kube"
	"example.com/cni-migrate/internal/kube/client"
	"example.com/cni-migrate/internal/kube/wait"
)

const (
	patience   = time.Minute
	oldAddress = "10.0.0.1"
	newAddress = "10.1.0.1"
)

type podOption func(*corev1.Pod)

// oldPod returns a Ready pod of the ReplicaSet shop/web, on node n1 and the old network.
func oldPod(name string, options ...podOption) *corev1.Pod {
	pod := webPod(name, true)
	pod.CreationTimestamp = metav1.Time{}
	pod.Spec.NodeName = "n1"
	pod.Status.Phase = corev1.PodRunning
	pod.Status.PodIP = oldAddress
	for _, option := range options {
		option(pod)
	}
	return pod
}

func ownedBy(kind, name string) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)},
		}
	}
}

func gracePeriod(period time.Duration) podOption {
	return func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(period.Seconds())) }
}

func bare(pod *corev1.Pod)     { pod.OwnerReferences = nil }
func notReady(pod *corev1.Pod) { pod.Status.Conditions = nil }
func pinned(pod *corev1.Pod)   { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "n1"} }

func static(pod *corev1.Pod) {
	bare(pod)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, "hash")
}

func doNotDisrupt(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "karpenter.sh/do-not-disrupt", "true")
}

func tolerant(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func emptyDir(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

// moved makes the pod a replacement, on node n2 and the new network.
func moved(pod *corev1.Pod) {
	pod.CreationTimestamp = metav1.Now()
	pod.Spec.NodeName = "n2"
	pod.Status.PodIP = newAddress
}

func unschedulable(pod *corev1.Pod) {
	pod.Spec.NodeName = ""
	pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
	}}
}

// pdb returns a PodDisruptionBudget that selects every pod, and allows no disruption.
func pdb(name string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("pdb-" + name), ResourceVersion: "1"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}
}

func readyNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

func failure(code int32, reason metav1.StatusReason, message string, cause metav1.CauseType) *metav1.Status {
	return &metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message,
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause}}}}
}

// fakeCluster is a fake clientset with two nodes, which also serves evictions and keeps the stored baselines.
type fakeCluster struct {
	*fake.Clientset
	t       *testing.T
	cluster *kube.Cluster

	mu sync.Mutex
	// refusal answers each eviction, unless it is nil.
	refusal *metav1.Status
	// frozen leaves an evicted or restarted pod as it is, as a cache that lags would show it.
	frozen bool
	// replicas is the scale of every ReplicaSet.
	replicas int64
	// filled puts data in every emptyDir volume, and reads counts how often the node was asked about them.
	filled bool
	reads  int
	// writes lists what was asked for, in order.
	writes     []string
	configMaps []unstructured.Unstructured
}

// newFakeCluster must be called in a synctest bubble.
func newFakeCluster(t *testing.T, objects ...runtime.Object) *fakeCluster {
	objects = append(objects, readyNode("n1"), readyNode("n2"),
		&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}})
	f := &fakeCluster{Clientset: fake.NewSimpleClientset(objects...), t: t}
	listKinds := map[schema.GroupVersionResource]string{kube.ConfigMaps: "ConfigMapList"}
	dynamic := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), listKinds)
	dynamic.PrependReactor("*", "*", f.serveDynamic)
	f.cluster = kube.Over(&client.Client{Typed: f, Dynamic: dynamic, Outages: &wait.Outages{}}, patience)
	f.must(f.cluster.Cache.Watch(t.Context()))
	synctest.Wait()
	return f
}

// drainer returns a Drainer of n1, as a new command would build it.
func (f *fakeCluster) drainer(waivers ...string) *Drainer {
	ledger := NewLedger(f.cluster, "run", time.Now())
	return &Drainer{
		Cluster: f.cluster, Ledger: ledger, Node: "n1", Waivers: waivers,
		Leaving: func(pod *corev1.Pod) bool { return pod.Status.PodIP == oldAddress },
		Movers:  DefaultMovers(f.cluster, ledger, f.restartSandbox),

		ReadEmptyDirs: f.readEmptyDirs,
	}
}

// readEmptyDirs finds data in the volumes named "data", and in all of them once the cluster is filled.
func (f *fakeCluster) readEmptyDirs(_ context.Context, _ string, volumes []host.EmptyDir) (host.EmptyDirs, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reads++
	read := host.EmptyDirs{}
	for _, volume := range volumes {
		read[volume] = host.Contents{State: host.VolumeEmpty}
		if volume.Volume == "data" || f.filled {
			read[volume] = host.Contents{State: host.VolumeCounted, Bytes: 2048}
		}
	}
	return read, nil
}

func (f *fakeCluster) serveDynamic(action clienttesting.Action) (bool, runtime.Object, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch action.GetVerb() {
	case "patch":
		var applied unstructured.Unstructured
		err := applied.UnmarshalJSON(action.(clienttesting.PatchAction).GetPatch())
		f.configMaps = []unstructured.Unstructured{applied}
		f.writes = append(f.writes, "record")
		return true, &applied, err
	case "list":
		return true, &unstructured.UnstructuredList{Object: map[string]any{}, Items: f.configMaps}, nil
	}
	scale := map[string]any{"metadata": map[string]any{"uid": "web"}, "spec": map[string]any{"replicas": f.replicas}}
	return true, &unstructured.Unstructured{Object: scale}, nil
}

type coreWithREST struct {
	typedcorev1.CoreV1Interface
	rest rest.Interface
}

func (c coreWithREST) RESTClient() rest.Interface { return c.rest }

// CoreV1 adds the REST client that the fake clientset lacks.
func (f *fakeCluster) CoreV1() typedcorev1.CoreV1Interface {
	return coreWithREST{f.Clientset.CoreV1(), &restfake.RESTClient{
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
		GroupVersion:         corev1.SchemeGroupVersion,
		Client:               restfake.CreateHTTPClient(f.serveEviction),
	}}
}

func (f *fakeCluster) serveEviction(request *http.Request) (*http.Response, error) {
	var eviction policyv1.Eviction
	if err := json.NewDecoder(request.Body).Decode(&eviction); err != nil {
		return nil, err
	}
	status := f.evict(request.Context(), &eviction)
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	header := http.Header{"Content-Type": {"application/json"}, "Retry-After": {"1"}}
	body := io.NopCloser(bytes.NewReader(kube.MustJSON(status)))
	return &http.Response{StatusCode: int(status.Code), Header: header, Body: body}, nil
}

// evict deletes a pod at once, or marks it as terminating for good if it has a grace period.
func (f *fakeCluster) evict(ctx context.Context, eviction *policyv1.Eviction) metav1.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes = append(f.writes, "evict "+eviction.Name)
	if f.refusal != nil {
		return *f.refusal
	}
	api := f.CoreV1().Pods(eviction.Namespace)
	pod, err := api.Get(ctx, eviction.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return apierrors.NewNotFound(corev1.Resource("pods"), eviction.Name).Status()
	case *eviction.DeleteOptions.Preconditions.UID != pod.UID:
		return *failure(http.StatusConflict, metav1.StatusReasonConflict, "the UID differs", "")
	case f.frozen:
	case pod.Spec.TerminationGracePeriodSeconds != nil:
		grace := time.Duration(*pod.Spec.TerminationGracePeriodSeconds) * time.Second
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(grace)))
		f.update(pod)
	default:
		f.must(api.Delete(ctx, pod.Name, metav1.DeleteOptions{}))
	}
	return metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}
}

func (f *fakeCluster) restartSandbox(_ context.Context, pod *corev1.Pod) error {
	f.readdress("restart", pod)
	return nil
}

// readdress puts a pod on the new network.
func (f *fakeCluster) readdress(verb string, pod *corev1.Pod) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes = append(f.writes, verb+" "+pod.Name)
	if !f.frozen {
		pod = pod.DeepCopy()
		pod.Status.PodIP = newAddress
		f.update(pod)
	}
}

func (f *fakeCluster) update(pod *corev1.Pod) {
	_, err := f.CoreV1().Pods(pod.Namespace).Update(f.t.Context(), pod, metav1.UpdateOptions{})
	f.must(err)
}

func (f *fakeCluster) cordon(name string) {
	node := readyNode(name)
	node.Spec.Unschedulable = true
	_, err := f.CoreV1().Nodes().Update(f.t.Context(), node, metav1.UpdateOptions{})
	f.must(err)
	synctest.Wait()
}

func (f *fakeCluster) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Error(err)
	}
}

// expectWrites checks what was asked for since the last call.
func (f *fakeCluster) expectWrites(want ...string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.writes, want) {
		f.t.Errorf("the writes are %q, want %q", f.writes, want)
	}
	f.writes = nil
}

// expectError checks that the error holds the text, or that there is none if the text is empty.
func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want %q", err, want)
	}
}

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
