package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	maxNodes = 100 // node addresses must stay below the router's

	// nodeMount is where nodes see the cache, whose own path may lie under a directory that they cover.
	nodeMount = "/mnt"
)

type node struct {
	name, address, gateway, dir string

	// keeper is the parent of the node's PID 1, and shares its other namespaces. Its death powers the node off.
	keeper atomic.Pointer[Daemon]
	// virtual is true of a virtual machine. Its keeper is the emulator.
	virtual bool
}

// Nodes returns the names of the nodes, oldest first.
func (l *Lab) Nodes() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var names []string
	for _, n := range l.nodes {
		if n.keeper.Load() != nil {
			names = append(names, n.name)
		}
	}
	return names
}

func (l *Lab) node(name string) (*node, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.nodes {
		if n.name == name && n.keeper.Load() != nil {
			return n, nil
		}
	}
	return nil, fmt.Errorf("the lab has no node %q", name)
}

// Address returns the address of a node, or "" if there is no such node.
func (l *Lab) Address(name string) string {
	if n, err := l.node(name); err == nil {
		return n.address
	}
	return ""
}

// NodePath returns the path at which nodes see a file of Dir or one of the kit's programs.
func (l *Lab) NodePath(path string) string { return nodeMount + strings.TrimPrefix(path, l.cache) }

// HostPath returns the path at which this process sees a file of a node, until that node reboots.
// Absolute symbolic links, such as /var/run, lead out of the node.
func (l *Lab) HostPath(name, path string) (string, error) {
	n, err := l.node(name)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("/proc/%d/root%s", n.keeper.Load().process.Pid, path), nil
}

// Join adds a node, and returns its name once it has registered. It may not be Ready yet.
func (l *Lab) Join(ctx context.Context) (string, error) {
	n, images := l.addNode()
	if err := l.makeDisk(ctx, n); err != nil {
		return "", fmt.Errorf("make the disk of %s: %w", n.name, err)
	}
	var err error
	if l.options.Kubeadm {
		err = l.bootWithKubeadm(ctx, n)
	} else {
		err = l.boot(ctx, n, l.registered(n.name, func(*corev1.Node) error { return nil }))
	}
	if err != nil {
		return "", err
	}
	for _, archive := range images {
		if err := l.importImage(ctx, n.name, archive); err != nil {
			return "", err
		}
	}
	return n.name, nil
}

// addNode names the next node, and returns it with the archives that it must import.
func (l *Lab) addNode() (*node, []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	number := len(l.nodes) + 1
	n := &node{name: fmt.Sprint("n", number), address: nodeAddress(number), gateway: l.gateway(sessionOf(number).Peer)}
	n.dir = filepath.Join(l.Dir, n.name)
	l.nodes = append(l.nodes, n)
	return n, slices.Clone(l.images)
}

// ownPlugins returns the CNI programs that a node comes with. Calico installs those that it chains.
func (l *Lab) ownPlugins() []string {
	switch {
	case l.options.Kubeadm:
		return nil
	case l.options.Mode == Flannel || l.options.Mode == Cilium:
		return []string{"bandwidth", "bridge", "host-local", "loopback", "portmap"}
	}
	return []string{"bridge", "host-local", "loopback"}
}

// traits returns the lines that a node runs at each boot, before its services start.
func (l *Lab) traits() string {
	var lines []string
	if l.options.Kubeadm {
		lines = append(lines, "echo nameserver "+OutsideAddress+" >/run/lab/resolv.conf", `echo "$address $name" >>/etc/hosts`)
	}
	if l.options.Kubespray {
		// The kernel has no IPVS, but this link is all that Felix goes by.
		lines = append(lines, "chown 999 /opt/cni/bin", "ip link add kube-ipvs0 type bridge")
	}
	if l.tunnel != "" {
		lines = append(lines, fmt.Sprintf("supervise tunl0 %s %s &", l.NodePath(l.tunnel), PodCIDR), "await /sys/class/net/tunl0")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (l *Lab) makeDisk(ctx context.Context, n *node) error {
	args := append([]string{n.dir, l.imageStore, pluginDir}, l.ownPlugins()...)
	if err := run(command(ctx, script("make-disk.sh", args...)...)); err != nil {
		return err
	}
	return l.configure(n, asset("scripts/node-init.sh"))
}

// configure writes the files that a node starts from.
func (l *Lab) configure(n *node, initScript string) error {
	write := func(name, text string) error { return os.WriteFile(filepath.Join(n.dir, name), []byte(text), 0o644) }
	return errors.Join(write("init.sh", initScript), write("traits.sh", l.traits()), write("containerd.toml", manifest("containerd.toml")),
		write("kubelet.yaml", manifest("kubelet.yaml")+manifest("kubelet-plain.yaml")))
}

// registered returns a test of whether the Node object exists, and passes the check.
func (l *Lab) registered(name string, check func(*corev1.Node) error) func(context.Context) error {
	return func(ctx context.Context) error {
		object, err := l.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		return check(object)
	}
}

// boot powers a node on, and waits until it is up.
func (l *Lab) boot(ctx context.Context, n *node, isUp func(context.Context) error) error {
	cgroups := filepath.Join(n.dir, "cgroups")
	if err := recordCgroups(cgroups, n.name); err != nil {
		return err
	}
	network, err := l.plug(ctx, n.name, n.address, n.gateway)
	if err != nil {
		return err
	}
	defer network.close() // from then on only the node's processes hold it
	var kubeconfig string
	if !l.options.Kubeadm {
		kubeconfig = l.NodePath(l.Kubeconfig)
	}
	keeper, err := l.spawn(filepath.Join(n.dir, "init.log"), network.wrap(script("power-on.sh", cgroups,
		"bash", filepath.Join(n.dir, "init.sh"), n.name, strings.Join(l.Families(n.address), ","), l.cache, l.NodePath(n.dir),
		l.NodePath(filepath.Dir(l.Kit.Programs["kubelet"])), kubeconfig, cmp.Or(l.options.ProxyCIDR, strings.Join(l.Families(PodCIDR), ",")), l.options.ProxyMode)...))
	if err != nil {
		return err
	}
	err = keeper.await(ctx, "node "+n.name, isUp)
	if err == nil {
		// Not sooner: until it has unshared, its namespaces are the machine's own.
		n.keeper.Store(keeper)
	}
	return err
}

// Reboot cuts a node's power, and starts it with the same disk, a new network namespace, an empty /run and a new
// boot id. It returns once the kubelet has reported that id; the node's pods may still be starting.
func (l *Lab) Reboot(ctx context.Context, name string) error {
	n, err := l.node(name)
	if err != nil {
		return err
	}
	before, err := l.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	n.keeper.Swap(nil).Stop()
	if err := run(command(ctx, script("remove-cgroups.sh", filepath.Join(n.dir, "cgroups"))...)); err != nil {
		return fmt.Errorf("power off %s: %w", name, err)
	}
	return l.boot(ctx, n, l.registered(name, func(now *corev1.Node) error {
		if now.Status.NodeInfo.BootID == before.Status.NodeInfo.BootID {
			return errors.New("it still reports the old boot id")
		}
		return nil
	}))
}

// NodeCommand prepares a command to run in all the namespaces of a node.
func (l *Lab) NodeCommand(ctx context.Context, name string, argv ...string) (*exec.Cmd, error) {
	n, err := l.node(name)
	if err != nil {
		return nil, err
	}
	if n.virtual {
		return l.Command(ctx, "bash", script("on-vm.sh", append([]string{n.address}, argv...)...)[1:]...), nil
	}
	pid := n.keeper.Load().process.Pid
	cmd := command(ctx, append([]string{"nsenter", fmt.Sprint("--target=", pid), "--mount", "--uts", "--ipc", "--net", "--cgroup",
		fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", pid), "--"}, argv...)...)
	// To enter a PID namespace nsenter forks, so killing it alone would leave the command running.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd, nil
}

// On runs a command on a node and returns its stdout.
func (l *Lab) On(ctx context.Context, name string, argv ...string) (string, error) {
	return l.feed(ctx, name, nil, argv...)
}

func (l *Lab) feed(ctx context.Context, name string, stdin io.Reader, argv ...string) (string, error) {
	cmd, err := l.NodeCommand(ctx, name, argv...)
	if err != nil {
		return "", err
	}
	cmd.Stdin = stdin
	out, err := output(cmd)
	if err != nil {
		err = fmt.Errorf("run %.60q on %s: %w", strings.Join(argv, " "), name, err)
	}
	return out, err
}

// RestartKubeProxy kills a node's kube-proxy, and waits until its successor has written its rules.
func (l *Lab) RestartKubeProxy(ctx context.Context, name string) error {
	if _, err := l.On(ctx, name, script("restart-service.sh", "kube-proxy")...); err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{DialContext: l.hub.dial, DisableKeepAlives: true}, Timeout: 5 * time.Second}
	return Await(ctx, "kube-proxy on "+name, time.Minute, func(context.Context) error {
		reply, err := client.Get("http://" + net.JoinHostPort(l.Address(name), "10249") + "/metrics")
		if err != nil {
			return err
		}
		defer release(reply.Body)
		metrics, err := io.ReadAll(reply.Body)
		if err == nil && !strings.Contains(string(metrics), "\nkubeproxy_sync_proxy_rules_last_timestamp_seconds{") {
			err = errors.New("it has not synced yet")
		}
		return err
	})
}

// ImportImage loads an image archive on every node, those that join later included.
func (l *Lab) ImportImage(ctx context.Context, archive string) error {
	l.mu.Lock()
	l.images = append(l.images, archive)
	l.mu.Unlock()
	var group errgroup.Group
	for _, name := range l.Nodes() {
		group.Go(func() error { return l.importImage(ctx, name, archive) })
	}
	return group.Wait()
}

func (l *Lab) importImage(ctx context.Context, name, archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer release(file)
	_, err = l.feed(ctx, name, file, "ctr", "--namespace=k8s.io", "images", "import", "-")
	return err
}
