package lab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// AskOverVLAN sends an ARP request with the VLAN's tag to the virtual machine's bridge, and waits for the reply.
// The frame is made by hand, since the machine's kernel may have no VLAN devices.
func (l *Lab) AskOverVLAN() error {
	return l.hub.do(func() error {
		bridge, err := net.InterfaceByName("br0")
		if err != nil {
			return err
		}
		anyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(socket) }()
		target := netip.MustParseAddr(vlanAddress)
		arp := func(operation byte) []byte { return []byte{8, 6, 0, 1, 8, 0, 6, 4, 0, operation} }
		request := slices.Concat(bytes.Repeat([]byte{0xff}, 6), bridge.HardwareAddr, []byte{0x81, 0, 0, vlanID}, arp(1),
			bridge.HardwareAddr, target.Prev().AsSlice(), make([]byte, 6), target.AsSlice())
		if err := errors.Join(
			unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: anyProtocol, Ifindex: bridge.Index}),
			unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 1}),
			unix.Send(socket, request, 0),
		); err != nil {
			return err
		}
		frame := make([]byte, 64)
		for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); {
			// The kernel takes the tag off before a socket sees the frame.
			if n, _ := unix.Read(socket, frame); n >= 32 && bytes.Equal(frame[12:22], arp(2)) && bytes.Equal(frame[28:32], target.AsSlice()) {
				return nil
			}
		}
		return errors.New("the bridge behind the VLAN does not answer")
	})
}
