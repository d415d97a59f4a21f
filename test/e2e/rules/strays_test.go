//go:build linux

package rules

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/net/ipv4"

	"purelb/test/lab"
)

// sendStrays sends TCP acknowledgements with random numbers from a port of the host to port 7 of an IPv4 address:
// one with each of the TTLs.
func sendStrays(t *testing.T, from *lab.Host, port uint16, to netip.Addr, ttls ...int) {
	t.Helper()
	var conn *net.IPConn
	lab.Must(t, from.Do(func() (err error) {
		conn, err = net.DialIP("ip4:tcp", nil, &net.IPAddr{IP: to.AsSlice()})
		return err
	}))
	defer conn.Close()
	for _, ttl := range ttls {
		const headerLength, ack, tcp = 20, 0x10, 6
		segment := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, port), 7)
		segment = append(binary.BigEndian.AppendUint64(segment, rand.Uint64()), headerLength/4<<4, ack, 0xff, 0xff, 0, 0, 0, 0)
		summed := append(append(append(from.IPv4.AsSlice(), to.AsSlice()...), 0, tcp, 0, headerLength), segment...)
		var sum uint32
		for i := 0; i < len(summed); i += 2 {
			sum += uint32(binary.BigEndian.Uint16(summed[i:]))
		}
		sum = sum>>16 + sum&0xffff
		binary.BigEndian.PutUint16(segment[16:], ^uint16(sum+sum>>16))
		lab.Must(t, ipv4.NewConn(conn).SetTTL(ttl))
		_, err := conn.Write(segment)
		lab.Must(t, err)
	}
}

// countArrivals returns a function that says how many IPv4 packets from a TCP port have reached the nodes.
func countArrivals(t *testing.T, l *lab.Lab, port uint16) func() int {
	for _, n := range l.Nodes {
		n.Nft(t, `table ip count { chain arrivals { type filter hook prerouting priority raw; iifname eth0 tcp sport `+strconv.Itoa(int(port))+` counter; }; }`)
		t.Cleanup(func() { n.Nft(t, "delete table ip count") })
	}
	return func() (sum int) {
		for _, n := range l.Nodes {
			packets, err := strconv.Atoi(regexp.MustCompile(`packets (\d+)`).FindStringSubmatch(n.Run(t, "nft", "list", "table", "ip", "count"))[1])
			lab.Must(t, err)
			sum += packets
		}
		return sum
	}
}
