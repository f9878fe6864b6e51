package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// The releases that e2e/programs pins. Image names and the programs' own version strings follow these.
const (
	KubernetesVersion = "v1.34.3"
	CalicoVersion     = "v3.28.5"
	CiliumVersion     = "v1.20.5"
	FlannelVersion    = "v0.27.4"
	// OlderCiliumVersion is of a minor that the product accepts only on trial.
	OlderCiliumVersion = "v1.19.11"
)

// Binaries maps the name of a built program, such as "kube-apiserver", to its path.
type Binaries map[string]string

// withCgo are the tags of a program that does not build without it, and needs it for nothing that the lab uses.
const withCgo = "netgo,osusergo"

// A recipe says how to build the tools of one module under e2e/programs.
type recipe struct {
	// module, if set, is the directory in place of the recipe's name, and packages are those of its tools to build.
	module   string
	packages []string
	tags     string
	stamps   []string          // what upstream's Makefile passes to the linker with -X
	rename   map[string]string // from the name that go build picks to the one upstream ships
}

func recipes() map[string]recipe {
	const calico = "github.com/projectcalico/calico/"
	release := strings.Split(strings.TrimPrefix(KubernetesVersion, "v"), ".")
	return map[string]recipe{
		"etcd":    {rename: map[string]string{"server": "etcd"}},
		"coredns": {},
		"flannel": {tags: withCgo, rename: map[string]string{"flannel": "flanneld"}},
		"kubernetes": {stamps: []string{
			"k8s.io/component-base/version.gitVersion=" + KubernetesVersion,
			"k8s.io/component-base/version.gitMajor=" + release[0],
			"k8s.io/component-base/version.gitMinor=" + release[1],
		}},
		"calico": {
			packages: []string{calico + "cni-plugin/cmd/calico", calico + "cni-plugin/cmd/install", calico + "node/cmd/calico-node",
				calico + "kube-controllers/cmd/check-status", calico + "kube-controllers/cmd/kube-controllers"},
			stamps: []string{calico + "node/pkg/lifecycle/startup.VERSION=" + CalicoVersion},
		},
		// Only the kubeadm lab waits for these.
		"calico-extras": {
			module: "calico", packages: []string{calico + "typha/cmd/calico-typha", calico + "calicoctl/calicoctl"},
			stamps: []string{calico + "calicoctl/calicoctl/commands.VERSION=" + CalicoVersion,
				calico + "calicoctl/calicoctl/commands/common.VERSION=" + CalicoVersion},
		},
		"cilium":       ciliumRecipe(CiliumVersion),
		"cilium-older": ciliumRecipe(OlderCiliumVersion),
	}
}

func ciliumRecipe(version string) recipe {
	return recipe{
		tags:   "ipam_provider_operator",
		stamps: []string{"github.com/cilium/cilium/pkg/version.ciliumVersion=" + version[1:] + " lab"},
		rename: map[string]string{
			"daemon":    "cilium-agent",
			"mount":     "cilium-mount",
			"operator":  "cilium-operator-generic",
			"sysctlfix": "cilium-sysctlfix",
			"responder": "cilium-health-responder",
		},
	}
}

// Programs builds the named modules of e2e/programs, or finds them in the cache. It needs neither root nor apt.
func Programs(ctx context.Context, progress io.Writer, names ...string) (Binaries, error) {
	binaries := Binaries{}
	for _, name := range names {
		dir, err := buildModule(ctx, progress, name)
		if err != nil {
			return nil, err
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			binaries[entry.Name()] = filepath.Join(dir, entry.Name())
		}
	}
	return binaries, nil
}

func buildModule(ctx context.Context, progress io.Writer, name string) (string, error) {
	if name == "kubernetes" && hasConda() {
		return fetchKubernetes(ctx, progress)
	}
	r, ok := recipes()[name]
	if !ok {
		return "", fmt.Errorf("e2e/programs has no module %q", name)
	}
	source, err := sourceDir("programs", cmp.Or(r.module, name))
	if err != nil {
		return "", err
	}
	key, err := fingerprint(fmt.Sprint(r, runtime.GOOS, runtime.GOARCH), source+"/go.mod", source+"/go.sum")
	if err != nil {
		return "", err
	}
	return cached(ctx, progress, name, key, func(dir string) error {
		ldflags := "-s -w"
		for _, stamp := range r.stamps {
			ldflags += " -X '" + stamp + "'"
		}
		if r.packages == nil {
			r.packages = []string{"tool"}
		}
		build := goCommand(ctx, source, append([]string{"build", "-tags", r.tags, "-ldflags", ldflags, "-o", dir + "/"}, r.packages...)...)
		if r.tags == withCgo {
			build.Env = append(build.Env, "CGO_ENABLED=1")
		}
		if err := run(build); err != nil {
			return err
		}
		for from, to := range r.rename {
			if err := os.Rename(filepath.Join(dir, from), filepath.Join(dir, to)); err != nil {
				return err
			}
		}
		return nil
	})
}

// ModuleDir returns the read-only source directory of a module that e2e/programs/<program> depends on.
func ModuleDir(ctx context.Context, program, module string) (string, error) {
	source, err := sourceDir("programs", program)
	if err != nil {
		return "", err
	}
	out, err := output(goCommand(ctx, source, "mod", "download", "-json", module))
	if err != nil {
		return "", fmt.Errorf("download %s: %w %s", module, err, out)
	}
	var found struct{ Dir string }
	err = json.Unmarshal([]byte(out), &found)
	return found.Dir, err
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // lets go remove its work directory
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// sourceDir returns a directory under e2e, in the checkout that holds the working directory.
func sourceDir(path ...string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; !exists(filepath.Join(dir, "e2e", "programs")); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return "", errors.New("no e2e/programs above the working directory; run this inside the repository")
		}
	}
	return filepath.Join(dir, "e2e", filepath.Join(path...)), nil
}
