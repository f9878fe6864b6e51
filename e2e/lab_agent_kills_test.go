//go:build lab

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"example.com/cni-migrate/e2e/internal/lab"
	"example.com/cni-migrate/internal/inplace"
)

// nodeAgent runs "migrate agent" on one node, as the containers of its pod do.
type nodeAgent struct {
	realLab
	node, program string
}

func (r realLab) agentOn(node string) nodeAgent {
	program, err := os.ReadFile(binary)
	must(r.t, err)
	must(r.t, os.WriteFile(filepath.Join(r.Dir, "migrate"), program, 0o755))
	return nodeAgent{r, node, r.NodePath(filepath.Join(r.Dir, "migrate"))}
}

func (a nodeAgent) pod(namespace, selector string) corev1.Pod {
	found, err := a.Client.CoreV1().Pods(namespace).List(a.t.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "spec.nodeName=" + a.node})
	must(a.t, err)
	if len(found.Items) == 0 {
		a.t.Fatalf("no pod on %s has %s", a.node, selector)
	}
	return found.Items[0]
}

func (a nodeAgent) job(action inplace.Action, pod corev1.Pod) string {
	job, err := json.Marshal(inplace.Job{ID: rand.String(8), Action: action, RunPath: "/var/run/cilium",
		Old: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, New: []netip.Prefix{netip.MustParsePrefix("10.245.0.0/16")},
		Pods: []inplace.Pod{{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Sandbox: pod.Annotations["cni.projectcalico.org/containerID"],
			Addresses: []netip.Addr{netip.MustParseAddr(pod.Status.PodIP)}}}})
	must(a.t, err)
	return string(job)
}

// do returns the result of a job that must succeed, and the steps that the agent logged.
func (a nodeAgent) do(job string) (result inplace.Result, steps []string) {
	a.t.Helper()
	command, err := a.NodeCommand(a.t.Context(), a.node, a.program, "agent", "--verbose", job)
	must(a.t, err)
	var log bytes.Buffer
	command.Stderr = &log
	out, err := command.Output()
	var report inplace.Report
	if err := errors.Join(err, json.Unmarshal(out, &report)); err != nil || len(report.Results) != 1 || report.Results[0].Outcome != inplace.Moved {
		a.t.Fatalf("the agent said %s (%v)\n%s", out, err, &log)
	}
	for line := range strings.Lines(log.String()) {
		if words := strings.Fields(line); words[1] == "DBG" {
			steps = append(steps, words[len(words)-1])
		}
	}
	return report.Results[0], steps
}

// handBack first makes a shadow of the pod's endpoint, as the command does.
func (a nodeAgent) handBack(pod corev1.Pod) {
	a.kubectl("--namespace", pod.Namespace, "wait", "ciliumendpoint/"+pod.Name, "--for=jsonpath={.status.id}")
	a.kubectl("--namespace", pod.Namespace, "patch", "ciliumendpoint/"+pod.Name, "--type=merge",
		`--patch={"metadata": {"labels": {"cni-migrate/shadow": "true"}}, "status": {"id": null}}`)
	a.do(a.job(inplace.HandBack, pod))
}

// moveDNSUnderQueries hands a DNS server over and back, again and again, while a neighbour on Cilium calls it at every moment of that.
func (r realLab) moveDNSUnderQueries() {
	a := r.agentOn(r.kubectl("--namespace=kube-system", "get", "pods", "--selector=k8s-app=kube-dns", "--field-selector=spec.nodeName!=n1",
		"--output=jsonpath={.items[0].spec.nodeName}"))
	server, client := a.pod("kube-system", "k8s-app=kube-dns"), a.pod("shop", "app=buyer")
	a.do(a.job(inplace.HandOver, client))
	asked := make(chan error, 1)
	go func() {
		_, err := r.Kubectl(r.t.Context(), "--namespace=shop", "exec", client.Name, "--", "witness", "pester", "10.96.0.10:53")
		asked <- err
	}()
	for len(asked) == 0 {
		a.do(a.job(inplace.HandOver, server))
		a.handBack(server)
	}
	must(r.t, <-asked)
	a.handBack(client)
	r.expectNoLoss("many handovers and hand-backs of a DNS server")
}

// killAt kills an agent as it is about to take the step of that number. Its log is a pipe with room for one line, and so holds it there.
func (a nodeAgent) killAt(job string, step int) {
	var ends [2]int
	must(a.t, unix.Pipe2(ends[:], unix.O_DIRECT|unix.O_CLOEXEC))
	lines, log := os.NewFile(uintptr(ends[0]), "lines"), os.NewFile(uintptr(ends[1]), "log")
	defer func() { must(a.t, lines.Close()) }()
	_, err := unix.FcntlInt(uintptr(ends[1]), unix.F_SETPIPE_SZ, os.Getpagesize())
	must(a.t, err)
	command, err := a.NodeCommand(a.t.Context(), a.node, "sh", "-c", `echo $$ >/tmp/agent; echo >&2; exec "$@"`, "sh", a.program, "agent", "--verbose", job)
	must(a.t, err)
	command.Stderr = log
	must(a.t, errors.Join(command.Start(), log.Close()))
	for range step {
		_, err := lines.Read(make([]byte, os.Getpagesize()))
		must(a.t, err)
	}
	// The line before fills the pipe, so a write that waits is that of the step.
	a.on(a.node, "bash", "-ec", `until [[ -s /tmp/agent ]] && grep -qs pipe_write /proc/$(</tmp/agent)/task/*/wchan; do ((SECONDS < 60)); done
		kill -KILL $(</tmp/agent); rm /tmp/agent`)
	if command.Wait() == nil {
		a.t.Fatal("the agent was not killed")
	}
}

// reach reports, for each of a workload's pods, whether the address answers it.
func (r realLab) reach(app, address string) []bool {
	clients := strings.Fields(r.kubectl("--namespace=shop", "get", "pods", "--selector=app="+app, "--output=name"))
	answered := make([]bool, len(clients))
	var all sync.WaitGroup
	for i, client := range clients {
		all.Go(func() {
			_, err := r.Kubectl(r.t.Context(), "--namespace=shop", "exec", client, "--", "witness", "where", address)
			answered[i] = err == nil
		})
	}
	all.Wait()
	return answered
}

func TestLabSurvivesKillsOfTheAgentAndRollsBack(t *testing.T) {
	r, ctx := startLab(t, lab.Options{Mode: lab.VXLAN}), t.Context()
	image, held := r.pushOwnImage(), r.holdEveryKind()
	before, err := r.look(ctx)
	must(t, err)
	pods := r.running("shop", "held", "kube-system")
	r.succeeds(r.start("--move", "in-place", "--image", image, "--stop-after", "1")...)
	r.expectNoLoss("the first node")

	// The pod has clients on its own node, on one that has moved, and on one that has not.
	agent := r.agentOn("n2")
	victim := agent.pod("shop", "app=web")
	actions, steps := []inplace.Action{inplace.HandOver, inplace.HandBack}, map[inplace.Action][]string{}
	for _, action := range actions {
		_, steps[action] = agent.do(agent.job(action, victim))
	}
	var longest time.Duration
	for round := range max(len(steps[inplace.HandOver]), len(steps[inplace.HandBack])) {
		for _, action := range actions {
			job := agent.job(action, victim)
			if round >= len(steps[action]) {
				agent.do(job)
				continue
			}
			agent.killAt(job, round)
			killed := time.Now()
			agent.do(job)
			whole := time.Since(killed)
			same(t, "whether the pod's clients reach it", []bool{true, true, true}, r.reach("buyer", victim.Status.PodIP+":8080"))
			t.Logf("killed at %s of the %s: whole after %s, and reached from each node after %s", steps[action][round], action, whole, time.Since(killed))
			longest = max(longest, time.Since(killed))
		}
	}
	tally := r.witness.Tally()
	t.Logf("the longest took %s; witness: %s", longest, tally.Summary())
	same(t, "the forbidden requests that passed", 0, tally.Passed)
	r.witness.Reset()

	r.moveDNSUnderQueries()

	t.Log("the agent in the run's own pod is killed too")
	resuming := r.launch("resume")
	r.on("n3", "bash", "-ec", `until compgen -G '/run/cilium/old-addresses/*.pod' >/dev/null; do ((SECONDS < 300)); sleep 0.02; done
		kill -KILL $(awk -v inode=":$(stat -c %i /run/cilium)$" '$2 == "FLOCK" && $6 ~ inode { print $5 }' /proc/locks)`)
	resuming.expect(0)
	held.expectOpen("a kill")
	same(t, "the forbidden requests that passed", 0, r.witness.Tally().Passed)
	r.witness.Reset()

	r.succeeds("rollback", "--yes")
	held.expectOpen("the rollback")
	same(t, "the pods", pods, r.running("shop", "held", "kube-system"))
	must(t, r.witness.CheckHostPort(ctx))
	becomes(t, "the picture from before", before, r.look)
	r.expectNoLossAtAll("the rollback")
}
