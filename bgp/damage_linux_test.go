package bgp

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	packet "github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

func message(kind byte, body ...[]byte) []byte {
	all := slices.Concat(body...)
	header := binary.BigEndian.AppendUint16(slices.Repeat([]byte{0xff}, 16), uint16(packet.BGP_HEADER_LENGTH+len(all)))
	return slices.Concat(header, []byte{kind}, all)
}

// update announces 10.1.0.0/16 with these attributes, each of which is flags, type and value.
func update(attributes ...[]byte) []byte {
	var all []byte
	for _, a := range attributes {
		all = slices.Concat(all, a[:2], []byte{byte(len(a) - 2)}, a[2:])
	}
	return message(packet.BGP_MSG_UPDATE, []byte{0, 0}, binary.BigEndian.AppendUint16(nil, uint16(len(all))), all, []byte{16, 10, 1})
}

// soundMessages returns what a router in AS 65009 might send, with AS numbers of two bytes or of four.
func soundMessages(asBytes int) (all [][]byte, as4PathFirst []byte) {
	as := []byte{0, 0, 0xfd, 0xf1}[4-asBytes:]
	origin, nextHop := []byte{0x40, 1, 0}, []byte{0x40, 3, 192, 0, 2, 9}
	asPath, as4Path := append([]byte{0x40, 2, 2, 1}, as...), []byte{0xc0, 17, 2, 1, 0, 0, 0xfd, 0xf1}
	reach := slices.Concat([]byte{0x80, 14, 0, 2, 1, 16}, netip.MustParseAddr("2001:db8::9").AsSlice(), []byte{0, 32, 0x20, 1, 0xd, 0xb8})
	return [][]byte{
		update(origin, asPath, nextHop, []byte{0x80, 4, 0, 0, 0, 5}, []byte{0xc0, 8, 0, 1, 0, 2}, []byte{0xc0, 32, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3}),
		update(origin, asPath, nextHop, as4Path, slices.Concat([]byte{0xc0, 7}, as, []byte{10, 0, 0, 1}), []byte{0xc0, 18, 0, 0, 0xfd, 0xf1, 10, 0, 0, 1}),
		update(origin, asPath, nextHop, reach, []byte{0xc0, 16, 0, 2, 0, 1, 0, 0, 0, 1}, []byte{0x80, 15, 0, 2, 1, 16, 0x20, 2}),
		message(packet.BGP_MSG_ROUTE_REFRESH, []byte{0, 1, 0, 1}),
		message(packet.BGP_MSG_NOTIFICATION, []byte{6, 2, 3, 'b', 'y', 'e'}),
		openMessage(asBytes),
	}, update(origin, as4Path, asPath, nextHop)
}

func openMessage(asBytes int) []byte {
	capabilities := []byte{1, 4, 0, 1, 0, 1, 1, 4, 0, 2, 0, 1, 2, 0}
	if asBytes == 4 {
		capabilities = append(capabilities, 65, 4, 0, 0, 0xfd, 0xf1)
	}
	n := byte(len(capabilities))
	return message(packet.BGP_MSG_OPEN, []byte{4, 0xfd, 0xf1, 0, 90, 10, 0, 0, 9, n + 2, 2, n}, capabilities)
}

// damage changes, drops or repeats a few bytes after the marker. Mostly it then mends the length, to reach the parsers.
func damage(r *rand.Rand, m []byte) []byte {
	m = slices.Clone(m)
	for range 1 + r.IntN(3) {
		switch at := 18 + r.IntN(len(m)-18); r.IntN(5) {
		case 0:
			m = m[:at+1]
		case 1:
			m = slices.Insert(m, at, m[at:]...)
		case 2:
			m[at] += byte(r.IntN(5) - 2)
		default:
			m[at] = byte(r.Uint32())
		}
	}
	if r.IntN(20) > 0 {
		binary.BigEndian.PutUint16(m[16:], uint16(len(m)))
	}
	return m
}

// sendOnASession establishes a session from an address of its own, sends m, and waits until the speaker has dealt with it.
func sendOnASession(from netip.Addr, to netip.AddrPort, asBytes int, m []byte) error {
	conn, err := net.DialTCP("tcp4", &net.TCPAddr{IP: from.AsSlice()}, net.TCPAddrFromAddrPort(to))
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := conn.Write(append(openMessage(asBytes), message(packet.BGP_MSG_KEEPALIVE)...)); err != nil {
		return err
	}
	// An UPDATE shows that the session is established.
	for header := make([]byte, packet.BGP_HEADER_LENGTH); header[18] != packet.BGP_MSG_UPDATE; {
		if _, err := io.ReadFull(conn, header); err != nil {
			return fmt.Errorf("no session: %w", err)
		}
		if _, err := io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint16(header[16:]))-packet.BGP_HEADER_LENGTH); err != nil {
			return err
		}
	}
	if _, err := conn.Write(m); err != nil {
		return err
	}
	_ = conn.CloseWrite()
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		return err
	}
	return nil
}

// A panic in GoBGP would end this process, as it would the agent.
func TestADamagedMessageHurtsOnlyItsSession(t *testing.T) {
	const seed, count = 18, 600
	router, bystander := startRouter(t, 2, 65002)
	c, listener, probe := routerConfig(t, 3, 65001)
	probe.Close()
	c.Sessions = []Session{bystander, {Params: Params{
		Range: netip.MustParsePrefix("127.1.0.0/16"), PeerASN: 65009, Families: []Family{{Name: IPv4Unicast}, {Name: IPv6Unicast}},
	}}}
	s := startTestSpeaker(t)
	announce(s, "192.0.2.1", 32, Offer{})
	s.Configure(c)
	router.wait(t, "192.0.2.1/32[]", received)

	r, from := rand.New(rand.NewPCG(seed, 0)), netip.MustParseAddr("127.1.0.0")
	var senders sync.WaitGroup
	for i := range count {
		asBytes := 2 + 2*(i%2)
		sound, as4PathFirst := soundMessages(asBytes)
		m := damage(r, sound[r.IntN(len(sound))])
		if known := [][]byte{message(99), as4PathFirst}; i/2 < len(known) {
			m = known[i/2]
		}
		from = from.Next()
		source := from
		senders.Go(func() {
			if err := sendOnASession(source, netip.AddrPortFrom(listener.Address, listener.Port), asBytes, m); err != nil {
				t.Errorf("seed %d, message %d, %x: %v", seed, i, m, err)
			}
		})
		if i%10 == 9 {
			senders.Wait()
		}
	}
	announce(s, "192.0.2.2", 32, Offer{})
	router.wait(t, "192.0.2.1/32[] 192.0.2.2/32[]", received)
	if router.everDown.Load() {
		t.Error("the other session was lost")
	}
}
