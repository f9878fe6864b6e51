package lab

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// hasConda reports whether Kubernetes can come from conda-forge, which takes seconds where compiling it takes minutes.
func hasConda() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil && runtime.GOOS == "linux" && runtime.GOARCH == "amd64"
}

// fetchKubernetes returns a directory with conda-forge's build of the programs that e2e/programs/kubernetes lists.
func fetchKubernetes(ctx context.Context, progress io.Writer) (string, error) {
	return cached(ctx, progress, "kubernetes", "conda-forge-with-kubeadm-"+KubernetesVersion, func(dir string) error {
		prefix, version := filepath.Join(dir, "prefix"), strings.TrimPrefix(KubernetesVersion, "v")
		if err := run(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge",
			"kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version)); err != nil {
			return err
		}
		var err error
		for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubeadm", "kubectl", "kubelet"} {
			err = errors.Join(err, os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)))
		}
		return errors.Join(err, os.RemoveAll(prefix))
	})
}
