package ring

import (
	"encoding/binary"
	"net/netip"

	"purelb/announcer"
)

// A message travels as an ICMP echo reply that nobody asked for, in a frame sent straight to the peer's MAC. The
// peer's kernel ignores such a packet, so it causes no answer, no ARP and no neighbour solicitation. It is read
// from a packet socket, so the node's firewall does not matter. After the echo header come:
//
//	byte 0   version
//	     1   kind
//	     2   the sender's state
//	     3   1 if the test frame with this serial came
//	   4-7   serial
const (
	echoIdentifier = 0x7267
	version        = 1
	echoLength     = 8 + 8

	ipv4HeaderLength, ipv6HeaderLength = 20, 40
	protocolICMP, protocolICMPv6       = 1, 58
	echoReply, echoReplyV6             = 0, 129
)

// The source addresses of test frames are reserved for documentation, so they are no host's.
var testSource4, testSource6 = netip.MustParseAddr("203.0.113.254"), netip.MustParseAddr("3fff::fe")

var broadcast = netip.MustParseAddr("255.255.255.255")

type kind uint8

const (
	// question tells the peer our state, and asks for an answer with its own.
	question kind = iota + 1
	answer
	// test has a foreign source address, as a passed packet has. It goes just before a question with the same
	// serial, whose answer says whether it came.
	test
)

// Message is what one node's Ring says to another's.
type Message struct {
	// MAC is the peer's: the receiver of a message to send, and the sender of one that came.
	MAC [6]byte

	from, to netip.Addr
	kind     kind
	state    state
	sawTest  bool
	serial   uint32
}

func (p *peer) message(k kind) Message {
	m := Message{MAC: p.MAC, from: p.Local, to: p.Addr, kind: k, serial: p.serial}
	if p.Local.IsUnspecified() {
		m.to = broadcast // The only destination that a kernel takes quietly from a host without an address.
	}
	if k == test {
		m.from = testSource6
		if p.Addr.Is4() {
			m.from = testSource4
		}
	}
	return m
}

// packet returns the message as an IP packet with a TTL of 1.
func (m Message) packet() []byte {
	echo := make([]byte, echoLength)
	binary.BigEndian.PutUint16(echo[4:], echoIdentifier)
	echo[8], echo[9], echo[10] = version, byte(m.kind), byte(m.state)
	if m.sawTest {
		echo[11] = 1
	}
	binary.BigEndian.PutUint32(echo[12:], m.serial)
	if m.to.Is6() {
		echo[0] = echoReplyV6
	}
	return announcer.ICMPPacket(m.from, m.to, echo)
}

// parseEcho reads what follows the IP header. The socket's filter has checked the echo header.
func parseEcho(echo []byte) (Message, bool) {
	if len(echo) < echoLength || echo[8] != version {
		return Message{}, false
	}
	m := Message{kind: kind(echo[9]), state: state(echo[10]), sawTest: echo[11] == 1, serial: binary.BigEndian.Uint32(echo[12:])}
	return m, m.kind >= question && m.kind <= test && m.state <= member
}
