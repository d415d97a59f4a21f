package dhcp

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

// Datagram is a message from UDP port 68 to port 67.
type Datagram struct {
	// Type is the message's, such as "DISCOVER".
	Type     string
	From, To netip.Addr
	// Via is the MAC to send it to. Zero means everyone.
	Via     [6]byte
	Payload []byte
}

// Transaction ties a reply to its request.
type Transaction = dhcpv4.TransactionID

// NewTransaction returns a random one.
func NewTransaction() (xid Transaction) {
	binary.BigEndian.PutUint32(xid[:], rand.Uint32())
	return xid
}

// message is what differs between the messages of one client.
type message struct {
	kind dhcpv4.MessageType
	xid  Transaction
	// current is ciaddr, requested is option 50, and server is option 54.
	current, requested, server netip.Addr
}

// Discover returns the broadcast that asks for an offer. It binds nobody to anything.
func (r Record) Discover(link Link, xid Transaction) Datagram {
	return r.encode(link, message{kind: dhcpv4.MessageTypeDiscover, xid: xid, requested: cmp.Or(r.Want, r.Prefer)})
}

func (r Record) hardwareAddr(link Link) net.HardwareAddr {
	if r.UseNodeMAC {
		return link.MAC[:]
	}
	return r.MAC()
}

// clientID has the form that most clients send, so a reservation by MAC matches on servers that go by identifier.
func (r Record) clientID() []byte { return append([]byte{byte(iana.HWTypeEthernet)}, r.MAC()...) }

func (r Record) encode(link Link, m message) Datagram {
	d := Datagram{Type: m.kind.String(), From: netip.IPv4Unspecified(), To: netip.AddrFrom4([4]byte{255, 255, 255, 255})}
	p := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootRequest, HWType: iana.HWTypeEthernet, TransactionID: m.xid,
		ClientHWAddr: r.hardwareAddr(link), Options: dhcpv4.Options{},
	}
	p.UpdateOption(dhcpv4.OptMessageType(m.kind))
	p.UpdateOption(dhcpv4.OptClientIdentifier(r.clientID()))
	if m.current.IsValid() {
		p.ClientIPAddr, d.From = m.current.AsSlice(), m.current
	}
	if m.requested.IsValid() {
		p.UpdateOption(dhcpv4.OptRequestedIPAddress(m.requested.AsSlice()))
	}
	if m.server.IsValid() {
		p.UpdateOption(dhcpv4.OptServerIdentifier(m.server.AsSlice()))
	}
	switch m.kind {
	case dhcpv4.MessageTypeRelease:
		d.To, d.Via = m.server, r.Lease.Via
	case dhcpv4.MessageTypeDiscover, dhcpv4.MessageTypeRequest:
		p.SetBroadcast() // No link has the client's MAC, and the other nodes learn of renewals this way.
		p.UpdateOption(dhcpv4.OptParameterRequestList(dhcpv4.OptionSubnetMask, dhcpv4.OptionRenewTimeValue, dhcpv4.OptionRebindingTimeValue))
		if r.Hostname != "" {
			p.UpdateOption(dhcpv4.OptHostName(r.Hostname))
		}
	}
	d.Payload = p.ToBytes()
	return d
}

// Reply is a server's OFFER, ACK or NAK.
type Reply struct {
	Transaction Transaction
	// Addr is invalid in a NAK.
	Addr, Server netip.Addr

	kind                    dhcpv4.MessageType
	hardwareAddr            net.HardwareAddr
	clientID                []byte
	renew, rebind, duration time.Duration
}

// longestWait is how often even a lease without end is renewed, so that a server which has lost it learns of it again.
const longestWait = 24 * time.Hour

// ParseReply returns false for anything but a whole and plausible reply.
func ParseReply(payload []byte) (Reply, bool) {
	p, err := dhcpv4.FromBytes(payload)
	if err != nil || p.OpCode != dhcpv4.OpcodeBootReply {
		return Reply{}, false
	}
	r := Reply{Transaction: p.TransactionID, kind: p.MessageType(), hardwareAddr: p.ClientHWAddr, clientID: p.Options.Get(dhcpv4.OptionClientIdentifier)}
	r.Server, _ = netip.AddrFromSlice(p.ServerIdentifier().To4())
	if r.kind == dhcpv4.MessageTypeNak {
		return r, r.Server.IsValid()
	}
	r.Addr, _ = netip.AddrFromSlice(p.YourIPAddr.To4())
	r.duration, r.renew, r.rebind = p.IPAddressLeaseTime(0), p.IPAddressRenewalTime(0), p.IPAddressRebindingTime(0)
	if r.renew <= 0 || r.renew >= r.rebind || r.rebind >= r.duration {
		r.renew, r.rebind = r.duration/2, r.duration/8*7
	}
	r.renew = min(r.renew, longestWait)
	grants := r.kind == dhcpv4.MessageTypeOffer || r.kind == dhcpv4.MessageTypeAck
	return r, grants && r.Server.IsValid() && r.Addr.IsGlobalUnicast() && r.duration >= 2*time.Second
}

// lease counts from start, which is when the request was sent.
func (r Reply) lease(start time.Time, via [6]byte) Lease {
	return Lease{Addr: r.Addr, Server: r.Server, Via: via, Renew: start.Add(r.renew), Rebind: start.Add(r.rebind), Expires: start.Add(r.duration)}
}
