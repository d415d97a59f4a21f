package election

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"net/netip"
	"time"
)

// The format of a hello. Numbers are big-endian, and addresses take 16 bytes, with IPv4 mapped into IPv6.
//
//	4 bytes  helloMagic, which ends in the version
//	2        helloFlags
//	16       the sender's own address
//	8, 8     digest and seen: each the XOR of the first 8 bytes of every address's SHA-256
//	4        gratuitous frames sent so far
//	1        the number of entries
//	21 each  the entry's kind (1), its address (16), and the milliseconds held (4)
//
// A reader ignores unknown flags, unknown kinds of entry and trailing bytes, so those can be added;
// any other change needs a new magic.
const (
	helloMagic = "PLB\x01"
	headerSize = len(helloMagic) + 2 + 16 + 8 + 8 + 4 + 1
	entrySize  = 1 + 16 + 4
	// maxEntries keeps a hello within the smallest MTU that IPv6 allows.
	maxEntries = 56
)

// hello is one agent's message to another.
type hello struct {
	flags helloFlags
	// from is the sender's own address on the link.
	from netip.Addr
	// digest sums up all that the sender holds on the link, and seen what it believes that the receiver holds.
	digest, seen uint64
	// announcements counts the gratuitous frames that the sender has sent on the link.
	announcements uint32
	entries       []entry
}

type helloFlags uint16

const (
	// flagAsk wants a hello with flagAnswer at once. The pair proves that frames pass both ways.
	flagAsk helloFlags = 1 << iota
	flagAnswer
	// flagEchoing says that the sender sends the receiver echo requests, so the two have met.
	flagEchoing
	// flagList begins a full list of holdings, which replaces the last.
	flagList
	// flagCutOff says that the sender was recently cut off or paused.
	flagCutOff
	// flagRejoining says that the sender's link has just returned, and it may yet take back its VIPs.
	flagRejoining
	// flagLeaving says that the sender's host is shutting down.
	flagLeaving
	// flagEchoLost says that the sender gets no echo replies from the receiver.
	flagEchoLost
	// flagBacklog says that the sender has VIPs to claim, whose checks wait for its ARP budget.
	flagBacklog
)

func (f helloFlags) when(on bool) helloFlags {
	if on {
		return f
	}
	return 0
}

func (h hello) has(f helloFlags) bool { return h.flags&f != 0 }

// entry is what a hello says of one VIP.
type entry struct {
	kind entryKind
	addr netip.Addr
	// age is how long a held VIP has been held.
	age time.Duration
}

type entryKind uint8

const (
	held entryKind = iota + 1
	released
	// returned says that the sender announced the VIP, and then left it to the receiver while that had no agent.
	returned
	// passed follows released, and says that the sender left the VIP to a third node, which sends no hellos.
	passed
)

func (h hello) encode() []byte {
	b := append(make([]byte, 0, headerSize+len(h.entries)*entrySize), helloMagic...)
	b = appendAddr(binary.BigEndian.AppendUint16(b, uint16(h.flags)), h.from)
	b = binary.BigEndian.AppendUint64(b, h.digest)
	b = binary.BigEndian.AppendUint64(b, h.seen)
	b = binary.BigEndian.AppendUint32(b, h.announcements)
	b = append(b, byte(len(h.entries)))
	for _, e := range h.entries {
		b = appendAddr(append(b, byte(e.kind)), e.addr)
		b = binary.BigEndian.AppendUint32(b, uint32(min(e.age.Milliseconds(), math.MaxUint32)))
	}
	return b
}

// decodeHello returns false for anything but a whole hello of our version.
func decodeHello(b []byte) (hello, bool) {
	if len(b) < headerSize || !bytes.HasPrefix(b, []byte(helloMagic)) || len(b) < headerSize+int(b[headerSize-1])*entrySize {
		return hello{}, false
	}
	take := func(n int) (field []byte) {
		field, b = b[:n], b[n:]
		return field
	}
	addr := func() netip.Addr { return netip.AddrFrom16([16]byte(take(16))).Unmap() }
	take(len(helloMagic))
	h := hello{
		flags: helloFlags(binary.BigEndian.Uint16(take(2))), from: addr(),
		digest: binary.BigEndian.Uint64(take(8)), seen: binary.BigEndian.Uint64(take(8)), announcements: binary.BigEndian.Uint32(take(4)),
	}
	for range take(1)[0] {
		h.entries = append(h.entries, entry{entryKind(take(1)[0]), addr(), time.Duration(binary.BigEndian.Uint32(take(4))) * time.Millisecond})
	}
	return h, true
}

func appendAddr(b []byte, addr netip.Addr) []byte {
	long := addr.As16()
	return append(b, long[:]...)
}

// fingerprint is an address's share of a digest, which is the XOR of them all.
func fingerprint(addr netip.Addr) uint64 {
	long := addr.As16()
	sum := sha256.Sum256(long[:])
	return binary.BigEndian.Uint64(sum[:])
}
