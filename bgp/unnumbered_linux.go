package bgp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"purelb/internal/base/wake"
)

const (
	// replyTime is how long the other end of a link has to answer.
	replyTime = 500 * time.Millisecond
	// advertInterval is the gap between rounds once the peer is known, and is
	// what FRR uses for its own advertisements.
	advertInterval = 10 * time.Second
)

// neighbourFinder learns the link-local address of the one neighbour on a link, and
// tells the neighbour ours. A nil finder finds nothing.
type neighbourFinder struct {
	cancel context.CancelFunc

	mu   sync.Mutex
	addr netip.Addr
	why  string
}

func startNeighbourFinder(name string, changed func()) *neighbourFinder {
	ctx, cancel := context.WithCancel(background)
	f := &neighbourFinder{cancel: cancel, why: "looking for a neighbour on " + name}
	go func() {
		for pause := time.Duration(0); wake.Sleep(ctx, pause); {
			pause = retryInterval
			neighbours, err := discoverNeighbours(name)
			if f.update(name, neighbours, err) {
				pause = advertInterval
			}
			changed()
		}
	}()
	return f
}

func (f *neighbourFinder) stop() {
	if f != nil {
		f.cancel()
	}
}

// result returns the neighbour that was last found, or else why there is none.
func (f *neighbourFinder) result() (netip.Addr, string) {
	if f == nil {
		return netip.Addr{}, ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.addr, f.why
}

// update reports whether the peer answered. A known peer is kept through
// silence: whether it is alive is for BGP to say.
func (f *neighbourFinder) update(name string, neighbours []netip.Addr, err error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err != nil:
		f.why = fmt.Sprintf("cannot look for a neighbour on %s: %v", name, err)
	case len(neighbours) == 0:
		f.why = fmt.Sprintf("no neighbour answers on %s: check the cable, and that IPv6 is on at both ends", name)
	case len(neighbours) == 1:
		f.addr = neighbours[0]
	default:
		f.why = fmt.Sprintf("%s has %d neighbours, and an unnumbered peer needs a link with one: give the peer's address, as in fe80::1%%%s", name, len(neighbours), name)
	}
	return slices.Contains(neighbours, f.addr)
}

// discoverNeighbours sends a router advertisement, from which routers such as FRR learn
// their unnumbered peer, then a router solicitation and an echo request, and
// returns who answers. The router lifetime is 0, so nobody routes through us.
func discoverNeighbours(name string) ([]netip.Addr, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	raw, err := net.ListenPacket("ip6:ipv6-icmp", "::")
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	conn := ipv6.NewPacketConn(raw)
	if err := conn.SetMulticastLoopback(false); err != nil {
		return nil, err
	}
	advert := &ndp.RouterAdvertisement{}
	if len(link.HardwareAddr) == 6 {
		advert.Options = []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: link.HardwareAddr}}
	}
	advertBytes, err := ndp.MarshalMessage(advert)
	if err != nil {
		return nil, err
	}
	echo := []byte{byte(ipv6.ICMPTypeEchoRequest), 0, 0, 0, 0, bgpPort, 0, 0}
	solicit := []byte{byte(ipv6.ICMPTypeRouterSolicitation), 0, 0, 0, 0, 0, 0, 0}
	for _, msg := range [][]byte{advertBytes, solicit, echo} {
		to := &net.IPAddr{IP: net.IPv6linklocalallnodes, Zone: name}
		if msg[0] == solicit[0] {
			to.IP = net.IPv6linklocalallrouters
		}
		if _, err := conn.WriteTo(msg, &ipv6.ControlMessage{HopLimit: ndp.HopLimit, IfIndex: link.Index}, to); err != nil {
			return nil, err
		}
	}
	if err := raw.SetReadDeadline(time.Now().Add(replyTime)); err != nil {
		return nil, err
	}
	return responders(raw, name), nil
}

// responders returns the routers that answer, or if there is none, anyone who
// does. A switch on the link may have an address too.
func responders(conn net.PacketConn, link string) []netip.Addr {
	by := map[ipv6.ICMPType][]netip.Addr{}
	for buf := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			break
		}
		// A link-local sender has its link as its zone.
		sender, _ := netip.ParseAddr(from.String())
		if kind := ipv6.ICMPType(buf[0]); n > 0 && sender.Zone() == link && !slices.Contains(by[kind], sender) {
			by[kind] = append(by[kind], sender)
		}
	}
	if routers := by[ipv6.ICMPTypeRouterAdvertisement]; len(routers) > 0 {
		return routers
	}
	return by[ipv6.ICMPTypeEchoReply]
}
