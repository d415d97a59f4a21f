package dhcp

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

var (
	serverAddr = netip.MustParseAddr("10.0.0.1")
	nodeAddr   = netip.MustParseAddr("10.0.0.2")
	firstAddr  = netip.MustParseAddr("10.0.1.1")
	web        = Record{Key: Key{Identity: "site/default/web"}, Serial: 1, Node: "a"}
)

// node runs a Client on a simulated clock, beside a simulated server that grants leases of an hour.
type node struct {
	*Client
	now     time.Time
	records map[Key]Record
	// holding and used are the answers of Holds and Used.
	holding, used bool
	// sent has the type of each packet, and sentAt its time.
	sent   []string
	sentAt []time.Time
	inbox  []func()

	silent, everyAddressAnswers bool
	given                       map[string]netip.Addr
	// edit changes a reply, and onWire its bytes.
	edit      func(*dhcpv4.DHCPv4)
	onWire    func([]byte) []byte
	lastReply []byte
}

func newNode(name string, records ...Record) *node {
	n := &node{now: time.Unix(1e9, 0), records: map[Key]Record{}, given: map[string]netip.Addr{}}
	n.Client = NewClient(name, n)
	for _, r := range records {
		n.Set(r)
	}
	return n
}

func (n *node) Link(Record) (Link, error) {
	return Link{Index: 1, Name: "eth0", Own: []netip.Prefix{netip.PrefixFrom(nodeAddr, 16)}}, nil
}
func (n *node) Holds(netip.Addr) bool   { return n.holding }
func (n *node) Used(netip.Addr) bool    { return n.used }
func (n *node) Changed(_, after Record) { n.records[after.Key] = after }
func (n *node) Owner(addr netip.Addr) string {
	if addr == nodeAddr {
		return "a"
	}
	return ""
}

func (n *node) Probe(link Link, addr netip.Addr) {
	n.sent, n.sentAt = append(n.sent, "ARP"), append(n.sentAt, n.now)
	if n.everyAddressAnswers {
		n.inbox = append(n.inbox, func() { n.Answered(link.Index, addr) })
	}
}

func (n *node) Send(link Link, d Datagram) {
	n.sent, n.sentAt = append(n.sent, d.Type), append(n.sentAt, n.now)
	request, _ := dhcpv4.FromBytes(d.Payload)
	kind, answered := map[string]dhcpv4.MessageType{"DISCOVER": dhcpv4.MessageTypeOffer, "REQUEST": dhcpv4.MessageTypeAck}[d.Type]
	if n.silent || !answered {
		return
	}
	id := string(request.Options.Get(dhcpv4.OptionClientIdentifier))
	if !n.given[id].IsValid() {
		n.given[id] = netip.AddrFrom4([4]byte{10, 0, byte(1 + len(n.given)/200), byte(1 + len(n.given)%200)})
	}
	reply, _ := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithMessageType(kind), dhcpv4.WithYourIP(n.given[id].AsSlice()),
		dhcpv4.WithLeaseTime(3600), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(serverAddr.AsSlice())))
	if n.edit != nil {
		n.edit(reply)
	}
	payload := reply.ToBytes()
	if n.onWire != nil {
		payload = n.onWire(payload)
	}
	n.lastReply = payload
	n.inbox = append(n.inbox, func() { n.Receive(n.now, link.Index, [6]byte{2}, payload) })
}

func (n *node) run(d time.Duration) {
	for end := n.now.Add(d); ; {
		next := n.Step(n.now)
		switch {
		case len(n.inbox) > 0:
			n.inbox[0]()
			n.inbox = n.inbox[1:]
		case next.IsZero() || next.After(end):
			n.now = end
			return
		default:
			n.now = next
		}
	}
}

func (n *node) web() Record { return n.records[web.Key] }

func (n *node) count(kind string) int {
	return len(slices.DeleteFunc(slices.Clone(n.sent), func(s string) bool { return s != kind }))
}

func holder(t *testing.T) *node {
	t.Helper()
	n := newNode("a", web)
	n.run(2 * time.Second)
	if want := []string{"DISCOVER", "REQUEST", "ARP", "ARP"}; !slices.Equal(n.sent, want) || n.web().Lease.Addr != firstAddr {
		t.Fatalf("sent %v and got %+v", n.sent, n.web())
	}
	n.holding = true
	return n
}

func TestTheMACNeverChanges(t *testing.T) {
	if got := web.MAC().String(); got != "02:d2:fa:16:df:8e" {
		t.Error(got)
	}
}

func TestManyLeasesKeepTheRate(t *testing.T) {
	n := newNode("a")
	for i := range 500 {
		n.Set(Record{Key: Key{Identity: fmt.Sprint(i)}, Node: "a"})
	}
	n.silent = true
	n.run(time.Minute)
	if len(n.sent) > 65 {
		t.Errorf("a silent server got %d packets in a minute", len(n.sent))
	}
	n.silent, n.holding = false, true
	n.run(7 * time.Minute)
	for _, r := range n.records {
		if !r.Bound() {
			t.Fatalf("no lease yet: %+v", r)
		}
	}
	n.run(time.Hour)
	for key, r := range n.records {
		if r.Ended != "" || r.Problem != "" || r.Lease.Expires.Before(n.now) {
			t.Fatalf("not renewed: %+v", r)
		}
		n.Drop(n.now, key)
	}
	n.run(2 * time.Minute)
	if got := n.count("RELEASE"); got != 500 {
		t.Errorf("released %d", got)
	}
	for i := range len(n.sentAt) - 5 {
		if n.sentAt[i+5].Sub(n.sentAt[i]) < time.Second {
			t.Fatalf("six packets within a second of %v", n.sentAt[i])
		}
	}
}

func TestASilentServerLeavesTheLeaseUntilItsEnd(t *testing.T) {
	n := holder(t)
	n.silent = true
	n.run(31 * time.Minute)
	if r := n.web(); r.Problem == "" || n.Overdue() != 1 {
		t.Fatalf("no warning half way: %+v", r)
	}
	n.run(n.web().Lease.Expires.Sub(n.now) - time.Second)
	if n.web().Ended != "" {
		t.Fatal("it ended early")
	}
	n.run(time.Second)
	if n.web().Ended != Expired {
		t.Fatal("it outlives its end")
	}
	n.silent, n.holding = false, false
	n.run(expiredRetry)
	if r := n.web(); r.Ended != "" || r.Problem != "" || r.Lease.Addr != firstAddr {
		t.Errorf("the server is back: %+v", r)
	}
}

func TestOnlyOurServerMayRefuseEarly(t *testing.T) {
	for server, want := range map[string]End{"10.0.0.1": Refused, "10.0.0.9": ""} {
		n := holder(t)
		n.edit = func(p *dhcpv4.DHCPv4) {
			p.UpdateOption(dhcpv4.OptMessageType(dhcpv4.MessageTypeNak))
			p.UpdateOption(dhcpv4.OptServerIdentifier(netip.MustParseAddr(server).AsSlice()))
		}
		n.run(40 * time.Minute)
		if got := n.web().Ended; got != want {
			t.Errorf("after a NAK from %s: %q", server, got)
		}
	}
}

func TestAStandbyWithAnOldCopy(t *testing.T) {
	for _, overhears := range []bool{false, true} {
		a := holder(t)
		b := newNode("b", a.web())
		a.run(100 * time.Minute)
		b.run(100 * time.Minute)
		if len(b.sent) > 0 || b.web().Ended != "" {
			t.Fatalf("the standby sent %v and has %+v", b.sent, b.web())
		}
		if overhears { // Then it needs no server.
			b.Receive(b.now, 1, [6]byte{2}, a.lastReply)
		}
		b.holding, b.silent = true, overhears
		b.run(10 * time.Minute)
		if r := b.web(); r.Ended != "" || !r.Lease.Expires.After(b.now) || b.count("REQUEST") != len(b.sent) {
			t.Errorf("overhears=%v: sent %v and has %+v", overhears, b.sent, r)
		}
	}
}

func TestAnotherHostsLeaseRevivesNoExpiredOne(t *testing.T) {
	for _, useNodeMAC := range []bool{false, true} {
		n := holder(t)
		r := n.web()
		r.UseNodeMAC = useNodeMAC
		n.Set(r)
		ack, _ := dhcpv4.FromBytes(n.lastReply)
		n.silent = true
		n.run(2 * time.Hour)

		// The server gives the address to another host, and echoes no client identifier.
		ack.TransactionID, ack.ClientHWAddr = NewTransaction(), []byte{2, 9, 9, 9, 9, 9}
		ack.DeleteOption(dhcpv4.OptionClientIdentifier)
		n.Receive(n.now, 1, [6]byte{2}, ack.ToBytes())
		if n.web().Ended != Expired {
			t.Errorf("useNodeMAC=%v: %+v", useNodeMAC, n.web())
		}
	}
}

func TestOffersThatAreNeitherTakenNorDeclined(t *testing.T) {
	for offered, want := range map[string]string{"10.0.0.2": "own address of node a", "10.9.0.5": "subnet", "10.0.255.255": "subnet", "10.0.1.1": "has given to"} {
		n := holder(t)
		n.sent = nil
		n.edit = func(p *dhcpv4.DHCPv4) { p.YourIPAddr = netip.MustParseAddr(offered).AsSlice() }
		second := Record{Key: Key{Identity: "second"}, Node: "a"}
		n.Set(second)
		n.run(5 * time.Minute)
		problem := n.records[second.Key].Problem
		n.Drop(n.now, second.Key)
		n.run(time.Minute)
		if !strings.Contains(problem, want) || n.count("DISCOVER") != len(n.sent) {
			t.Errorf("%s: sent %v, and says %q", offered, n.sent, problem)
		}
	}
}

func TestDeclinesSlowDown(t *testing.T) {
	n := newNode("a", web)
	n.everyAddressAnswers = true
	n.run(time.Hour)
	if got := n.count("DECLINE"); got < 3 || got > 12 || n.web().Bound() {
		t.Errorf("declined %d in an hour, and has %+v", got, n.web())
	}
}

func TestAWipedRecordThatReturnsIsNotReleased(t *testing.T) {
	n := holder(t)
	n.Drop(n.now, web.Key)
	n.run(time.Second)
	n.Set(n.web())
	n.run(time.Minute)
	if n.count("RELEASE") > 0 {
		t.Error("released")
	}
}

func TestAWipedRecordsAddressIsNotReleasedWhileInUse(t *testing.T) {
	n := holder(t)
	n.used = true
	n.Drop(n.now, web.Key)
	n.run(time.Minute)
	if n.count("RELEASE") > 0 {
		t.Error("released")
	}
}

func TestARecordThatReturnsAfterItsReleaseIsRequestedAgain(t *testing.T) {
	n := holder(t)
	r := n.web()
	n.sent = nil
	n.Drop(n.now, web.Key)
	n.run(time.Minute)
	n.Set(r)
	n.run(time.Minute)
	if !slices.Equal(n.sent, []string{"RELEASE", "REQUEST"}) {
		t.Errorf("sent %v", n.sent)
	}
}

func TestAnAddressThatWasRequestedIsReleased(t *testing.T) {
	for after := gap; after < 2*time.Second; after += gap / 2 {
		n := newNode("a", web)
		n.run(after)
		n.Drop(n.now, web.Key)
		n.run(time.Minute)
		if n.count("REQUEST") != 1 || n.count("RELEASE") != 1 {
			t.Errorf("dropped after %v: sent %v", after, n.sent)
		}
	}
}

func TestDamagedRepliesHarmNothing(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		n := holder(t)
		n.onWire = func(b []byte) []byte {
			if random.IntN(2) == 0 {
				return b[:random.IntN(len(b))]
			}
			for range 8 {
				b[random.IntN(len(b))] = byte(random.Uint32())
			}
			return b
		}
		n.run(40 * time.Minute)
		n.onWire = nil
		n.run(15 * time.Minute)
		if r := n.web(); r.Lease.Addr != firstAddr || r.Ended != "" {
			t.Fatalf("seed %d: %+v", seed, r)
		}
	}
}
