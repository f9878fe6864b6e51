package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

const pluginDir = "/usr/lib/cni"

// clangs are the compilers for Cilium's datapath, best first. Each is the name of a package and of its program.
func clangs() []string {
	return []string{"clang-19", "clang-20", "clang-18", "clang-21", "clang-17", "clang-16", "clang-15"}
}

func installedClang() string {
	for _, name := range clangs() {
		if findProgram(name) != "" {
			return name
		}
	}
	return ""
}

// missingPackages goes by programs, not by package names, so that Docker's containerd.io counts and is left alone.
func missingPackages() []string {
	var missing []string
	for program, pkg := range map[string]string{
		"busybox": "busybox-static", "conntrack": "conntrack", "containerd": "containerd", "gcc": "gcc", "ip": "iproute2",
		"ipset": "ipset", "jq": "jq", "mawk": "mawk", "nft": "nftables", "runc": "runc", "runsvdir": "runit",
		"sysctl": "procps", "xtables-nft-multi": "iptables",
	} {
		if findProgram(program) == "" {
			missing = append(missing, pkg)
		}
	}
	for file, pkg := range map[string]string{pluginDir + "/portmap": "containernetworking-plugins", "/etc/protocols": "netbase", "/usr/include/stdio.h": "libc6-dev"} {
		if !exists(file) {
			missing = append(missing, pkg)
		}
	}
	slices.Sort(missing)
	return missing
}

// hasBIRD reports whether BIRD 1 is installed, the only one that reads Calico's templates. Later ones have no bird6.
func hasBIRD() bool { return findProgram("bird6") != "" }

func installPackages(ctx context.Context, progress io.Writer) error {
	missing := missingPackages()
	// Only BGP mode needs BIRD, so a distribution that has dropped it still gets a lab, and another BIRD stays.
	wantBIRD := findProgram("bird") == ""
	if len(missing) == 0 && installedClang() != "" && (!wantBIRD || !offered(ctx, "bird")) {
		return nil
	}
	if findProgram("apt-get") == "" {
		return fmt.Errorf("no apt-get here; install clang 19, BIRD 1 and the equivalents of %v", missing)
	}
	err := announce(progress, "reading the package lists", func() error { return apt(ctx, "apt-get", "update", "-qq") })
	if err != nil {
		return err
	}
	if wantBIRD && offered(ctx, "bird") {
		missing = append(missing, "bird")
	}
	if installedClang() == "" {
		i := slices.IndexFunc(clangs(), func(name string) bool { return offered(ctx, name) })
		if i < 0 {
			return errors.New("this distribution offers none of " + strings.Join(clangs(), ", "))
		}
		missing = append(missing, clangs()[i])
	}
	return install(ctx, progress, missing)
}

// installFor installs the packages whose programs are missing, for a part of the lab that few scenarios use.
func installFor(ctx context.Context, progress io.Writer, packageOf map[string]string) error {
	var missing []string
	for program, pkg := range packageOf {
		if findProgram(program) == "" {
			missing = append(missing, pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if err := apt(ctx, "apt-get", "update", "-qq"); err != nil {
		return err
	}
	return install(ctx, progress, missing)
}

func install(ctx context.Context, progress io.Writer, packages []string) error {
	return announce(progress, "installing "+strings.Join(packages, " "), func() error {
		// Killing dpkg halfway would leave the machine's packages broken.
		return apt(context.WithoutCancel(ctx), script("install-packages.sh", packages...)...)
	})
}

// apt keeps the caller's environment, which may name a proxy.
func apt(ctx context.Context, argv ...string) error {
	cmd := command(ctx, argv...)
	cmd.Env = append(os.Environ(), cmd.Env...)
	return run(cmd)
}

func offered(ctx context.Context, pkg string) bool {
	out, err := output(command(ctx, "apt-cache", "policy", "^"+pkg+"$"))
	return err == nil && strings.Contains(out, "Candidate:") && !strings.Contains(out, "Candidate: (none)")
}
