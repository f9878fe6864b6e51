// Lab builds and runs the test cluster by hand. docs/development/lab.md is its manual.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/cni-migrate/e2e/internal/lab"
)

const usage = `usage:
  lab setup                                       install and build what the lab needs
  lab programs                                    build only the control plane, which needs no root
  lab up [-mode MODE]      [-nodes N] [-traffic]  run a cluster until Ctrl-C
  lab demo -migrate PATH                          migrate a cluster under traffic`

// lifetime ends a lab that was forgotten.
const lifetime = 2 * time.Hour

func main() {
	commands := map[string]func(context.Context, []string) error{"setup": setup, "programs": programs, "up": up, "demo": demo}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := commands[os.Args[1]](ctx, os.Args[2:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func setup(ctx context.Context, args []string) error {
	if err := parse(flag.NewFlagSet("setup", flag.ExitOnError), args); err != nil {
		return err
	}
	_, err := lab.Setup(ctx, os.Stderr)
	return err
}

func programs(ctx context.Context, args []string) error {
	if err := parse(flag.NewFlagSet("programs", flag.ExitOnError), args); err != nil {
		return err
	}
	_, err := lab.Programs(ctx, os.Stderr, "etcd", "kubernetes")
	return err
}

func parse(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return err
	}
	return fmt.Errorf("%s takes no argument %q", flags.Name(), flags.Arg(0))
}

func clusterFlags(flags *flag.FlagSet) *lab.Options {
	options := &lab.Options{Progress: os.Stderr}
	flags.StringVar((*string)(&options.Mode), "mode", string(lab.VXLAN), "Calico's mode (vxlan, bgp, router or ipip), or canal, flannel or cilium")
	flags.BoolVar(&options.Kubeadm, "kubeadm", false, "have kubeadm build the cluster, in the mode ipip")
	flags.BoolVar(&options.Kubespray, "kubespray", false, "give the cluster Kubespray's traits")
	flags.BoolVar(&options.DualStack, "dual-stack", false, "give nodes, pods and Services IPv6 too")
	flags.StringVar(&options.ProxyMode, "proxy-mode", "iptables", "kube-proxy's mode: iptables or nftables")
	flags.IntVar(&options.Nodes, "nodes", 3, "the number of nodes")
	return options
}

// withLab runs use on a new lab, and removes the lab whatever happens.
func withLab(ctx context.Context, options lab.Options, use func(context.Context, *lab.Lab) error) error {
	kit, err := lab.Setup(ctx, os.Stderr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
	l, err := lab.Up(ctx, kit, options)
	if err != nil {
		return err
	}
	err = use(ctx, l)
	fmt.Fprintln(os.Stderr, "lab: cleaning up")
	return errors.Join(err, l.Close())
}
