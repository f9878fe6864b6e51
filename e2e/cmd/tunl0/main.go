//go:build linux

// Tunl0 stands in for the kernel's IPIP module on a node of the lab, and for what Calico's fork of BIRD does with it.
//
//	tunl0 POD_CIDR
//
// It makes a TUN device named tunl0, which Felix configures as it would the real one, and wraps and unwraps packets through
// a raw socket. So both the inner and the outer packet pass Felix's rules.
package main

import (
	"fmt"
	"log"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	headerSize = 20
	mtu        = 1500 - headerSize
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: tunl0 POD_CIDR")
	}
	log.Fatal(run(os.Args[1]))
}

func run(podCIDR string) error {
	pods, err := netlink.ParseIPNet(podCIDR)
	if err != nil {
		return err
	}
	device := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "tunl0"}, Mode: netlink.TUNTAP_MODE_TUN,
		Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
	if err := netlink.LinkAdd(device); err != nil {
		return fmt.Errorf("make tunl0: %w", err)
	}
	if err := netlink.LinkSetMTU(device, mtu); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_IPIP)
	if err != nil {
		return err
	}
	// The kernel's module drops nothing while this process waits for a core, so the queues are long.
	if err := netlink.LinkSetTxQLen(device, 10_000); err != nil {
		return err
	}
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32<<20); err != nil {
		return err
	}
	routes := &routes{pods: pods, device: device.Index}
	failed := make(chan error)
	go func() { failed <- routes.follow() }()
	go func() { failed <- wrap(device.Fds[0], socket, routes) }()
	go func() { failed <- unwrap(socket, device.Fds[0]) }()
	return <-failed
}

// wrap sends each packet to the node that holds its destination. The kernel adds the outer header.
func wrap(device *os.File, socket int, routes *routes) error {
	packet := make([]byte, 1<<16)
	for {
		n, err := device.Read(packet)
		if err != nil {
			return fmt.Errorf("read from tunl0: %w", err)
		}
		if n < headerSize || packet[0]>>4 != 4 {
			continue
		}
		if node, found := routes.nodeOf(netip.AddrFrom4([4]byte(packet[16:20]))); found {
			if err := unix.Sendto(socket, packet[:n], 0, &unix.SockaddrInet4{Addr: node.As4()}); err != nil {
				log.Printf("send to %s: %v", node, err)
			}
		}
	}
}

func unwrap(socket int, device *os.File) error {
	packet := make([]byte, 1<<16)
	for {
		n, err := unix.Read(socket, packet)
		if err != nil {
			log.Print("receive: ", err)
			continue
		}
		// A device that is down takes nothing, as the real one.
		if _, err := device.Write(packet[packet[0]&0x0f*4 : n]); err != nil {
			log.Print(err)
		}
	}
}
