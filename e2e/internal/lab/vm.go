package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The virtual machine's VLAN. Its interface on the node is a port of a bridge, which has the address.
const (
	vlanID      = 100
	vlanAddress = "172.29.0.2"
)

// JoinVM adds a node that is a virtual machine on the distribution's own kernel, with cgroup v2, kube-proxy in IPVS mode,
// and a bridged VLAN. It is emulated in software, and so is many times slower than the others.
func (l *Lab) JoinVM(ctx context.Context) (string, error) {
	kernel, disk, err := l.buildVM(ctx)
	if err != nil {
		return "", err
	}
	if err := l.serveCompiler(); err != nil {
		return "", err
	}
	n, _ := l.addNode()
	n.virtual = true
	if err := errors.Join(os.Mkdir(n.dir, 0o755), l.configure(n, asset("scripts/vm-init.sh"))); err != nil {
		return "", err
	}
	settings := []string{"name=" + n.name, "address=" + n.address, "gateway=" + n.gateway, "pod_cidr=" + PodCIDR,
		"programs=" + l.NodePath(filepath.Dir(l.Kit.Programs["kubelet"])), "kubeconfig=" + l.NodePath(l.Kubeconfig),
		"witness=" + l.NodePath(l.Kit.witnessImage), fmt.Sprint("vlan=", vlanID), "vlan_address=" + vlanAddress,
		fmt.Sprint("compiler=", HubAddress, "/", compilerPort)}
	emulator, err := l.spawn(filepath.Join(n.dir, "init.log"),
		l.hub.wrap(script("power-on-vm.sh", n.name, n.dir, l.cache, kernel, disk, strings.Join(settings, " "))...))
	if err != nil {
		return "", err
	}
	err = announce(l.options.Progress, "booting "+n.name, func() error {
		return emulator.awaitFor(ctx, "node "+n.name, 10*time.Minute, l.registered(n.name, func(*corev1.Node) error { return nil }))
	})
	if err == nil {
		n.keeper.Store(emulator)
	}
	return n.name, err
}

// buildVM returns the directory with the kernel, its modules and its initramfs, and the disk with the images.
func (l *Lab) buildVM(ctx context.Context) (kernel, disk string, err error) {
	if runtime.GOARCH != "amd64" {
		return "", "", errors.New("the virtual machine runs the machine's own programs, and is built for amd64 only")
	}
	progress := l.options.Progress
	if err := installFor(ctx, progress, map[string]string{
		"cpio": "cpio", "depmod": "kmod", "mkfs.ext4": "e2fsprogs", "qemu-system-x86_64": "qemu-system-x86",
	}); err != nil {
		return "", "", err
	}
	if kernel, err = buildKernel(ctx, progress); err != nil {
		return "", "", err
	}
	dir, err := cached(ctx, progress, "vm-disk", filepath.Base(l.imageStore), func(dir string) error {
		return run(command(ctx, findProgram("mkfs.ext4"), "-q", "-d", l.imageStore, filepath.Join(dir, "disk"), "8G"))
	})
	return kernel, filepath.Join(dir, "disk"), err
}

func buildKernel(ctx context.Context, progress io.Writer) (string, error) {
	boot := asset("scripts/vm-boot.sh")
	key, err := fingerprint(boot + asset("scripts/unpack-kernel.sh"))
	if err != nil {
		return "", err
	}
	return cached(ctx, progress, "vm-kernel", key, func(dir string) error { return apt(ctx, script("unpack-kernel.sh", dir, boot)...) })
}
