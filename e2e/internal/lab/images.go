package lab

import (
	"archive/tar"
	"errors"
	"path/filepath"
	"strings"
)

// WitnessImage is on every node. It holds the witness and a busybox shell, so tests can use it for any pod.
const WitnessImage = "lab.test/witness:1"

// CoreDNSImage is on every node too.
const CoreDNSImage = "lab.test/coredns:1"

const pauseImage = "lab.test/pause:1"

// clusterImages plans the images. Calico's and Cilium's take the published names, so upstream's manifests work unchanged.
func (k *Kit) clusterImages() []*image {
	programs := k.Programs
	pause := newImage(pauseImage, "sh", "-c", "trap exit INT TERM; while :; do sleep 86400 & wait; done")
	pause.busybox()

	coredns := newImage(CoreDNSImage, "coredns")
	coredns.built(programs, "/usr/bin", "coredns")

	controllers := newImage("docker.io/calico/kube-controllers:"+CalicoVersion, "kube-controllers")
	controllers.built(programs, "/usr/bin", "kube-controllers", "check-status")
	controllers.dirs("/status", "/profiles")

	cni := newImage("docker.io/calico/cni:"+CalicoVersion, "/opt/cni/bin/install")
	cni.built(programs, "/opt/cni/bin", "calico", "install")
	cni.add("/opt/cni/bin/calico-ipam", imageFile{kind: tar.TypeLink, mode: 0o755, source: "opt/cni/bin/calico"})
	for _, plugin := range []string{"bandwidth", "loopback", "portmap"} {
		cni.copyLinked(filepath.Join(pluginDir, plugin), "/opt/cni/bin/"+plugin)
	}

	operator := newImage("quay.io/cilium/operator-generic:"+k.ciliumVersion, "cilium-operator-generic")
	operator.built(programs, "/usr/bin", "cilium-operator-generic")

	return []*image{pause, coredns, controllers, cni, calicoNodeImage(programs, k.calicoSource), operator,
		ciliumImage(programs, k.ciliumSource, k.ciliumVersion)}
}

func witnessImage(binary string) *image {
	img := newImage(WitnessImage, "witness", "serve")
	img.busybox()
	img.copy(binary, "/usr/bin/witness")
	return img
}

func calicoNodeImage(programs Binaries, source string) *image {
	img := newImage("docker.io/calico/node:"+CalicoVersion, "start_runit")
	img.env = append(img.env, "SVDIR=/etc/service/enabled") // or confd's "sv hup bird" silently reloads nothing
	img.userland()
	img.system("conntrack", "runsv", "runsvdir", "sv", "which")
	if hasBIRD() {
		img.system("bird", "bird6", "birdc")
		img.symlink("birdc", "/usr/bin/birdcl")
	}
	img.built(programs, "/usr/bin", "calico-node")
	img.copyTree(source+"/node/filesystem/sbin", "/usr/bin")
	img.copyTree(source+"/node/filesystem/etc", "/etc")
	img.copyTree(source+"/confd/etc", "/etc")
	for name, file := range img.files {
		if strings.HasSuffix(name, ".template") {
			file.without = "krt_tunnel" // an attribute for IPIP that only Calico's fork of BIRD knows
			img.files[name] = file
		}
	}
	return img
}

// ciliumImage must hold nothing that the published image lacks, since the product's node helper runs in it.
func ciliumImage(programs Binaries, source, version string) *image {
	img := newImage("quay.io/cilium/cilium:"+version, "cilium-dbg")
	img.userland()
	img.system("jq")
	img.copyLinked(findProgram(installedClang()), "/usr/bin/clang-real")
	img.add("/usr/bin/clang", imageFile{kind: tar.TypeReg, mode: 0o755, text: asset("scripts/clang.sh")})
	img.built(programs, "/usr/bin", "cilium-agent", "cilium-dbg", "cilium-health-responder", "cilium-mount", "cilium-sysctlfix")
	img.symlink("cilium-dbg", "/usr/bin/cilium")
	img.built(programs, "/opt/cni/bin", "cilium-cni")
	img.copyLinked(pluginDir+"/loopback", "/cni/loopback")
	img.copy(source+"/plugins/cilium-cni/install-plugin.sh", "/install-plugin.sh")
	img.copy(source+"/plugins/cilium-cni/cni-uninstall.sh", "/cni-uninstall.sh")
	img.copy(source+"/images/cilium/init-container.sh", "/init-container.sh")
	img.copyTree(source+"/bpf", "/var/lib/cilium/bpf")
	return img
}

func (img *image) busybox() {
	img.system("busybox")
	for _, applet := range strings.Fields("cat echo env false grep hostname ip ls mkdir nc nslookup rm sh sleep test touch true wget") {
		img.symlink("busybox", "/usr/bin/"+applet)
	}
}

// userland adds a part of what Ubuntu's base image has, with iproute2, ipset and both iptables backends.
func (img *image) userland() {
	img.system(strings.Fields(`bash dash basename cat chmod chown chroot cmp comm cp cut date dd diff dirname du echo env
		expr false find flock getent grep head hostname id kill ln ls mawk md5sum mkdir mkfifo mktemp mount mountpoint mv
		nsenter od paste printf ps readlink realpath rm rmdir sed seq sha256sum sleep sort stat sync sysctl tac tail tee
		test timeout touch tr true umount uname uniq wc xargs base64 findmnt
		bridge ip ipset ss tc xtables-legacy-multi xtables-nft-multi`)...)
	img.symlink("dash", "/usr/bin/sh")
	img.symlink("mawk", "/usr/bin/awk")
	for _, family := range []string{"/usr/bin/iptables", "/usr/bin/ip6tables"} {
		for _, verb := range []string{"", "-save", "-restore"} {
			img.symlink("xtables-nft-multi", family+verb, family+"-nft"+verb)
			img.symlink("xtables-legacy-multi", family+"-legacy"+verb)
		}
	}
	// iptables loads a plugin for each match, and Felix exits if it cannot read back one of kube-proxy's rules.
	extensions, err := filepath.Glob("/usr/lib/*/xtables/*.so")
	img.err = errors.Join(img.err, err)
	for _, extension := range extensions {
		img.copyLinked(extension, extension)
	}
	img.copy("/etc/protocols", "/etc/protocols")
	for _, names := range []string{"/etc/iproute2", "/usr/share/iproute2"} {
		if exists(names) {
			img.copyTree(names, names)
		}
	}
}
