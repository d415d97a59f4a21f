package election

import (
	"bytes"
	"net/netip"
	"strings"
)

// The format of a beacon. Addresses are written as in a hello.
//
//	4 bytes   beaconMagic, which ends in the version
//	1         flags
//	1         the sender's API server: 0 (in doubt), 1 (ready) or 2 (unready)
//	1, 1, 1   the number of entries, and the lengths of the two names
//	33 each   see beaconEntrySize
//	the rest  the names of the sender's node and interface
//
// A reader ignores unknown flags and trailing bytes, so those can be added; any other change needs a new magic.
const (
	beaconMagic = "PLC\x01"
	// beaconEntrySize is a VIP, the sender's own address beside it, and the subnet's length.
	beaconEntrySize = 16 + 16 + 1

	beaconAsk     = 1
	beaconAside   = 2
	beaconLeaving = 4
)

// beacon is one control node's message to the others. It travels as a hello does.
type beacon struct {
	Fitness
	// ask wants a beacon back at once. leaving says that the sender's host is shutting down.
	ask, leaving bool
	node, link   string
	// vips has at most one of each family. own has the sender's address in the subnet of each.
	vips []netip.Addr
	own  []netip.Prefix
}

func (b beacon) encode() []byte {
	flags := helloFlags(beaconAsk).when(b.ask) | helloFlags(beaconAside).when(b.Aside) | helloFlags(beaconLeaving).when(b.leaving)
	out := append([]byte(beaconMagic), byte(flags), byte(b.Health), byte(len(b.vips)), byte(len(b.node)), byte(len(b.link)))
	for i, addr := range b.vips {
		out = append(appendAddr(appendAddr(out, addr), b.own[i].Addr()), byte(b.own[i].Bits()))
	}
	return append(append(out, b.node...), b.link...)
}

// decodeBeacon returns false for anything but a whole and sound beacon of our version.
func decodeBeacon(data []byte) (beacon, bool) {
	data, ours := bytes.CutPrefix(data, []byte(beaconMagic))
	if !ours || len(data) < 5 {
		return beacon{}, false
	}
	flags, health, count, nodeLength, linkLength := data[0], Health(data[1]), int(data[2]), int(data[3]), int(data[4])
	data = data[5:]
	if health > Unready || count < 1 || count > 2 || nodeLength == 0 || len(data) < count*beaconEntrySize+nodeLength+linkLength {
		return beacon{}, false
	}
	b := beacon{Fitness: Fitness{health, flags&beaconAside != 0}, ask: flags&beaconAsk != 0, leaving: flags&beaconLeaving != 0}
	for range count {
		addr := netip.AddrFrom16([16]byte(data)).Unmap()
		own := netip.PrefixFrom(netip.AddrFrom16([16]byte(data[16:])).Unmap(), int(data[32]))
		if !own.Contains(addr) {
			return beacon{}, false
		}
		b.vips, b.own, data = append(b.vips, addr), append(b.own, own), data[beaconEntrySize:]
	}
	b.node, b.link = string(data[:nodeLength]), string(data[nodeLength:][:linkLength])
	// The name goes into logs, metrics and Events.
	return b, !strings.ContainsFunc(b.node, func(r rune) bool { return r <= ' ' || r > '~' })
}
