package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// A Kit is everything that Up needs, built and cached.
type Kit struct {
	Chart       string   // the directory of Cilium's chart
	Values      string   // a file of values that make Cilium work in the lab, and keep it small
	LeastValues string   // a file of only those without which it cannot run here
	Programs    Binaries // every built program, "witness" included

	calicoSource, ciliumSource, ciliumVersion string
	imageStore                                string // a containerd root with the images unpacked
	witnessImage                              string
}

// Unavailable says why the real lab cannot run here, or returns "".
func Unavailable() string {
	switch {
	case runtime.GOOS != "linux":
		return "the lab needs Linux"
	case os.Geteuid() != 0:
		return "the lab needs root, to make namespaces and cgroups"
	}
	return ""
}

// Setup installs the packages that are missing, and builds the programs and images that are not cached.
func Setup(ctx context.Context, progress io.Writer) (*Kit, error) {
	return setup(ctx, progress, "cilium", CiliumVersion)
}

// SetupWithOlderCilium is Setup for OlderCiliumVersion.
func SetupWithOlderCilium(ctx context.Context, progress io.Writer) (*Kit, error) {
	return setup(ctx, progress, "cilium-older", OlderCiliumVersion)
}

func setup(ctx context.Context, progress io.Writer, cilium, version string) (*Kit, error) {
	if why := Unavailable(); why != "" {
		return nil, errors.New(why)
	}
	if err := installPackages(ctx, progress); err != nil {
		return nil, err
	}
	programs, err := Programs(ctx, progress, "etcd", "kubernetes", "calico", cilium, "coredns")
	if err != nil {
		return nil, err
	}
	kit := &Kit{Programs: programs, ciliumVersion: version}
	if kit.calicoSource, err = ModuleDir(ctx, "calico", "github.com/projectcalico/calico"); err != nil {
		return nil, err
	}
	if kit.ciliumSource, err = ModuleDir(ctx, cilium, "github.com/cilium/cilium"); err != nil {
		return nil, err
	}
	kit.Chart = filepath.Join(kit.ciliumSource, "install", "kubernetes", "cilium")
	manifests, err := sourceDir("internal", "lab", "manifests")
	if err != nil {
		return nil, err
	}
	kit.Values, kit.LeastValues = filepath.Join(manifests, "cilium-values.yaml"), filepath.Join(manifests, "cilium-least-values.yaml")
	if kit.imageStore, err = buildImageStore(ctx, progress, kit.clusterImages()); err != nil {
		return nil, err
	}
	dir, err := buildWitness(ctx, progress)
	if err != nil {
		return nil, err
	}
	programs["witness"], kit.witnessImage = filepath.Join(dir, "witness"), filepath.Join(dir, "image.tar")
	return kit, nil
}

// buildImageStore unpacks the images once. Nodes then start from hard links to the result, and import nothing.
func buildImageStore(ctx context.Context, progress io.Writer, images []*image) (string, error) {
	recipe, err := output(command(ctx, findProgram("containerd"), "--version"))
	if err != nil {
		return "", fmt.Errorf("ask containerd for its version: %w", err)
	}
	for _, img := range images {
		if img.err != nil {
			return "", fmt.Errorf("assemble %s: %w", img.name, img.err)
		}
		recipe += img.recipe()
	}
	key, err := fingerprint(recipe + asset("scripts/unpack-images.sh"))
	if err != nil {
		return "", err
	}
	return cached(ctx, progress, "images", key, func(dir string) error {
		args := []string{dir}
		for i, img := range images {
			archive := filepath.Join(dir, fmt.Sprint(i, ".tar"))
			if err := img.save(ctx, archive); err != nil {
				return fmt.Errorf("assemble %s: %w", img.name, err)
			}
			args = append(args, archive)
		}
		isolated := []string{"unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
		return run(command(ctx, append(isolated, script("unpack-images.sh", args...)...)...))
	})
}

// buildWitness keeps the witness out of the image store, so that editing it rebuilds nothing else.
func buildWitness(ctx context.Context, progress io.Writer) (string, error) {
	return buildOwn(ctx, progress, "witness", witnessImage("").recipe(), func(binary string) error {
		return witnessImage(binary).save(ctx, filepath.Join(filepath.Dir(binary), "image.tar"))
	})
}

// buildOwn builds a program of e2e/cmd, and returns its directory. recipe describes what finish adds to that.
func buildOwn(ctx context.Context, progress io.Writer, name, recipe string, finish func(binary string) error) (string, error) {
	source, err := sourceDir("cmd", name)
	if err != nil {
		return "", err
	}
	var files []string
	for _, dir := range []string{source, filepath.Join(source, "..", "..", "internal", "traffic", "wire")} {
		found, err := filepath.Glob(filepath.Join(dir, "*.go"))
		if err != nil {
			return "", err
		}
		files = append(files, found...)
	}
	key, err := fingerprint(runtime.GOARCH+recipe, files...)
	if err != nil {
		return "", err
	}
	return cached(ctx, progress, name, key, func(dir string) error {
		binary := filepath.Join(dir, name)
		if err := run(goCommand(ctx, source, "build", "-ldflags", "-s -w", "-o", binary, ".")); err != nil {
			return err
		}
		return finish(binary)
	})
}
