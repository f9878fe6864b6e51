package nodeagent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"example.com/cni-migrate/internal/netfilter"
)

const mapDir = "/sys/fs/bpf/tc/globals"

// familyMaps are Cilium's maps for one IP family.
type familyMaps struct {
	tcp, other, services, backends, frontends *ebpf.Map
}

// datapath is Cilium's BPF maps on this node.
type datapath struct {
	// families holds IPv4's, and IPv6's if Cilium has them.
	families   []familyMaps
	endpoints  *ebpf.Map
	backendIDs map[backendKey]uint32
	opened     []*ebpf.Map
}

type backendKey struct {
	protocol uint8
	address  netip.AddrPort
}

// errLayout says that this release of Cilium keeps its state in a way that the agent does not know.
var errLayout = errors.New("the layout of Cilium's BPF maps is not the known one")

func openDatapath(families int) (_ *datapath, err error) {
	d := &datapath{}
	open := func(name string, keySize, valueSize uint32) *ebpf.Map {
		m, openErr := ebpf.LoadPinnedMap(filepath.Join(mapDir, name), nil)
		switch {
		case errors.Is(openErr, fs.ErrNotExist):
			err = fmt.Errorf("%w: there is no %s", errLayout, name)
		case openErr != nil:
			err = fmt.Errorf("open %s: %w", name, openErr)
		case m.KeySize() != keySize || valueSize != 0 && m.ValueSize() != valueSize:
			err = fmt.Errorf("%w: %s has keys of %d and values of %d bytes", errLayout, name, m.KeySize(), m.ValueSize())
		}
		d.opened = append(d.opened, m)
		return m
	}
	d.endpoints = open("cilium_lxc", endpointKeySize, 0)
	for _, size := range []uint32{4, 16}[:families] {
		named := func(pattern string) string { return fmt.Sprintf(pattern, map[uint32]int{4: 4, 16: 6}[size]) }
		d.families = append(d.families, familyMaps{
			tcp:       open(named("cilium_ct%d_global"), 2*size+6, uint32(len(entry{}))),
			other:     open(named("cilium_ct_any%d_global"), 2*size+6, uint32(len(entry{}))),
			services:  open(named("cilium_lb%d_services_v2"), size+8, 12),
			backends:  open(named("cilium_lb%d_backends_v3"), 4, size+8),
			frontends: open(named("cilium_lb%d_reverse_nat"), 2, size+2),
		})
	}
	if err != nil {
		d.close()
	}
	return d, err
}

func (d *datapath) close() {
	for _, m := range d.opened {
		_ = m.Close()
	}
}

func (d *datapath) of(address netip.Addr) familyMaps { return d.families[address.BitLen()/128] }

func (d *datapath) table(k key) *ebpf.Map {
	if k.Protocol == netfilter.TCP {
		return d.of(k.Source.Addr()).tcp
	}
	return d.of(k.Source.Addr()).other
}

func (d *datapath) get(k key) (e entry, found bool) {
	found = d.table(k).Lookup(k.bytes(), &e) == nil
	return e, found
}

// put writes an entry, unless it is to be kept and one is there.
func (d *datapath) put(k key, e entry, keep bool) error {
	flags := ebpf.UpdateAny
	if keep {
		flags = ebpf.UpdateNoExist
	}
	if err := d.table(k).Update(k.bytes(), &e, flags); err != nil && !errors.Is(err, ebpf.ErrKeyExist) {
		return fmt.Errorf("write to Cilium's connection table: %w", err)
	}
	return nil
}

// now returns the time by the clock of the entries. The agent refuses a Cilium that goes by jiffies instead.
func (*datapath) now() uint32 {
	var clock unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &clock) // every kernel has this clock
	return uint32(clock.Sec)
}

// sow writes a seed. One without a Service never replaces an entry: after a crash, it may come from an entry of netfilter's
// from which the Service has been taken out.
func (d *datapath) sow(s seed) error {
	const tcpSeconds, otherSeconds = 8000, 180 // Cilium's default for TCP, and longer than netfilter keeps an idle UDP flow
	lifetime := uint32(otherSeconds)
	if s.Protocol == netfilter.TCP {
		lifetime = tcpSeconds
	}
	return d.put(s.key, openEntry(d.now()+lifetime, s.service, s.backend), s.service == 0)
}

// scan returns the wanted entries of all tables.
func (d *datapath) scan(wanted func(key) bool) (map[key]entry, error) {
	found := map[key]entry{}
	see := func(encoded []byte, e entry) {
		if k := keyOf(encoded); wanted(k) {
			found[k] = e
		}
	}
	var err error
	for i, family := range d.families {
		for _, table := range []*ebpf.Map{family.tcp, family.other} {
			if i == 0 {
				err = errors.Join(err, scanTable(table, func(k *[14]byte, e entry) { see(k[:], e) }))
			} else {
				err = errors.Join(err, scanTable(table, func(k *[38]byte, e entry) { see(k[:], e) }))
			}
		}
	}
	return found, err
}

func scanTable[K any](table *ebpf.Map, see func(*K, entry)) error {
	const inOneCall = 4096
	keys, entries := make([]K, inOneCall), make([]entry, inOneCall)
	for cursor := new(ebpf.MapBatchCursor); ; {
		count, err := table.BatchLookup(cursor, keys, entries, nil)
		for i := range count {
			see(&keys[i], entries[i])
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read Cilium's connection table: %w", err)
		}
	}
}

func (d *datapath) service(protocol uint8, address netip.AddrPort) uint16 {
	const indexAt = 6
	var value [12]byte
	key := append(binary.BigEndian.AppendUint16(address.Addr().AsSlice(), address.Port()), 0, 0, protocol, 0, 0, 0)
	if d.of(address.Addr()).services.Lookup(key, &value) != nil {
		return 0
	}
	return binary.NativeEndian.Uint16(value[indexAt:])
}

// backend goes by the backends that there were at the last forgetBackends. It reads them again once for each that is unknown.
func (d *datapath) backend(protocol uint8, address netip.AddrPort) uint32 {
	wanted := backendKey{protocol, address}
	if id, asked := d.backendIDs[wanted]; asked {
		return id
	}
	var id uint32
	var value []byte
	for all := d.of(address.Addr()).backends.Iterate(); all.Next(&id, &value); {
		known := addressIn(value, address.Addr())
		d.backendIDs[backendKey{value[known.Addr().BitLen()/8+2], known}] = id
	}
	id = d.backendIDs[wanted]
	d.backendIDs[wanted] = id
	return id
}

func (d *datapath) forgetBackends() { d.backendIDs = map[backendKey]uint32{} }

func (d *datapath) frontend(index uint16, family netip.Addr) (netip.AddrPort, bool) {
	var value []byte
	if d.of(family).frontends.Lookup(index, &value) != nil {
		return netip.AddrPort{}, false
	}
	return addressIn(value, family), true
}

// addressIn reads the address and the port that a value starts with.
func addressIn(value []byte, family netip.Addr) netip.AddrPort {
	size := family.BitLen() / 8
	address, _ := netip.AddrFromSlice(value[:size])
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(value[size:]))
}

const endpointKeySize = 20

func endpointKey(address netip.Addr) (key [endpointKeySize]byte) {
	copy(key[:], address.AsSlice())
	key[16] = byte(1 + address.BitLen()/128)
	return key
}

// delivers reports whether the address is one of Cilium's on this node.
func (d *datapath) delivers(address netip.Addr) bool {
	var value []byte
	return d.endpoints.Lookup(new(endpointKey(address)), &value) == nil
}

// withdraw ends Cilium's delivery to the addresses, so that their packets go to the kernel. It returns what undoes that.
func (d *datapath) withdraw(addresses []netip.Addr) (undo func() error, err error) {
	withdrawn := map[[endpointKeySize]byte][]byte{}
	for _, address := range addresses {
		key := endpointKey(address)
		var value []byte
		if d.endpoints.Lookup(&key, &value) == nil {
			withdrawn[key] = slices.Clone(value)
			err = errors.Join(err, d.endpoints.Delete(&key))
		}
	}
	return func() (err error) {
		for key, value := range withdrawn {
			err = errors.Join(err, d.endpoints.Put(&key, value))
		}
		return err
	}, err
}
