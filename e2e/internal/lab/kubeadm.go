package lab

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// ByKubeadm reports whether kubeadm built the cluster.
func (l *Lab) ByKubeadm() bool { return l.options.Kubeadm }

// buildForKubeadm gives the lab an image store that also holds the control plane, kube-proxy and Typha.
func (l *Lab) buildForKubeadm(ctx context.Context) error {
	programs := l.Kit.Programs
	extras, err := Programs(ctx, l.options.Progress, "calico-extras")
	if err != nil {
		return err
	}
	maps.Copy(programs, extras)
	names, err := output(command(ctx, programs["kubeadm"], "config", "images", "list", "--kubernetes-version="+KubernetesVersion))
	if err != nil {
		return fmt.Errorf("ask kubeadm for its images: %w", err)
	}
	typha := newImage("docker.io/calico/typha:"+CalicoVersion, "calico-typha")
	typha.built(programs, "/usr/bin", "calico-typha")
	typha.user = "999"
	images := append(l.Kit.clusterImages(), typha)
	for name := range strings.FieldsSeq(names) {
		img := newImage(name)
		program, _, _ := strings.Cut(path.Base(name), ":")
		switch program {
		case "pause":
			continue // containerd is told of the lab's own
		case "coredns":
			img.entrypoint = []string{program}
		case "kube-proxy":
			img.userland()
			img.symlink("../../bin/kube-proxy", "/usr/local/bin/kube-proxy")
		}
		img.built(programs, "/usr/bin", program)
		img.system("true") // for the loader, which conda-forge's programs need although they link nothing
		images = append(images, img)
	}
	l.imageStore, err = buildImageStore(ctx, l.options.Progress, images)
	return err
}

// bootWithKubeadm powers a node on, and has kubeadm create the cluster there, or join it to the one that exists.
func (l *Lab) bootWithKubeadm(ctx context.Context, n *node) error {
	if err := l.boot(ctx, n, func(context.Context) error {
		_, err := os.Stat(filepath.Join(n.dir, "booted"))
		return err
	}); err != nil {
		return err
	}
	if l.joinToken == "" {
		return l.initWithKubeadm(ctx, n)
	}
	return l.kubeadm(ctx, n, "join", nodeAddress(1)+":6443", "--token="+l.joinToken, "--discovery-token-unsafe-skip-ca-verification",
		"--skip-phases=preflight")
}

func (l *Lab) kubeadm(ctx context.Context, n *node, args ...string) error {
	_, err := l.On(ctx, n.name, append([]string{l.NodePath(l.Kit.Programs["kubeadm"])}, args...)...)
	return err
}

func (l *Lab) initWithKubeadm(ctx context.Context, n *node) error {
	secret := strings.ToLower(rand.Text())
	l.joinToken = secret[:6] + "." + secret[6:22]
	config := filepath.Join(n.dir, "kubeadm.yaml")
	text := strings.Replace(manifest("kubeadm-init.yaml"), "$TOKEN", l.joinToken, 1) + manifest("kubelet.yaml")
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	if err := l.kubeadm(ctx, n, "init", "--config="+l.NodePath(config)); err != nil {
		return err
	}
	admin, err := l.On(ctx, n.name, "cat", "/etc/kubernetes/admin.conf")
	if err != nil {
		return err
	}
	if err := l.connect([]byte(admin)); err != nil {
		return err
	}
	// With no request, kube-proxy would run only when nothing else on these few cores wants to.
	_, err = l.Kubectl(ctx, "--namespace=kube-system", "set", "resources", "daemonset/kube-proxy", "--requests=cpu=200m")
	return err
}

// connect makes the lab's clients from a kubeconfig.
func (l *Lab) connect(kubeconfig []byte) (err error) {
	l.Kubeconfig = filepath.Join(l.Dir, "kubeconfig")
	if err := os.WriteFile(l.Kubeconfig, kubeconfig, 0o600); err != nil {
		return err
	}
	if l.Config, err = clientcmd.RESTConfigFromKubeConfig(kubeconfig); err != nil {
		return err
	}
	l.Config.Dial, l.Config.QPS = l.hub.dial, -1
	l.Config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // whatever the environment says
	l.Client, err = kubernetes.NewForConfig(l.Config)
	return err
}

// Calicoctl passes objects to "calicoctl apply", in a lab that kubeadm built.
func (l *Lab) Calicoctl(ctx context.Context, objects string) error {
	cmd := l.Command(ctx, l.Kit.Programs["calicoctl"], "apply", "--filename=-")
	cmd.Stdin = strings.NewReader(objects)
	if out, err := output(cmd); err != nil {
		return fmt.Errorf("calicoctl apply: %w %s", err, out)
	}
	return nil
}
