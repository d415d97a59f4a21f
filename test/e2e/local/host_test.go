//go:build linux

package local

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/model/marks"
	"purelb/test/lab"
)

// host is node-a, with a dual-stack Service that only it may announce.
type host struct {
	site
	n    *lab.Node
	vips []netip.Addr
}

func TestLivingOnAHost(t *testing.T) {
	l := start(t, lab.Options{Nodes: 2})
	l.Apply(t, lab.DefaultGroup)
	h := host{l, l.Nodes[0], l.serveOn(t, "web", l.Nodes[0])}
	t.Run("outgoing connections come from the node's own address", h.testSource)
	t.Run("a removed address is put back", h.testPutBack)
	t.Run("the node's own address stays the first", h.testOwnAddress)
	t.Run("the node's own address changes", h.testRenumbering)
	t.Run("the link changes its MAC", h.testMAC)
	t.Run("the link is renamed", h.testRename)
	t.Run("the link is made anew", h.testReplug)
	t.Run("another program has the address", h.testForeignCopy)
	t.Run("another host has the address", h.testForeignHost)
	t.Run("a node comes to have the address as its own", h.testNodeAddress)
	t.Run("PureLB's address is adopted", h.testAdoption)
	t.Run("a damaged state file loses nothing", h.testDamagedState)
	t.Run("leftovers go, and an overlap leaves IPv6 working", h.testLeftovers)
	t.Run("kube-proxy in IPVS mode", h.testIPVS)
	t.Run("the link joins a bridge", h.testBridge)
	t.Run("cleanup", h.testCleanup)
}

// wantAnnounced runs change, and waits for the addresses to be announced and to answer.
func (h host) wantAnnounced(t *testing.T, change func()) {
	t.Helper()
	capture := h.Client.Capture(t)
	change()
	for _, vip := range h.vips {
		until(t, "an announcement of "+vip.String(), func() bool {
			return slices.ContainsFunc(rounds(capture, vip), func(f lab.Frame) bool { return slices.Equal(f.Source, h.n.MAC) })
		})
	}
	h.waitOn(t, h.n, h.vips...)
}

func (h host) restoreRoutes(t *testing.T, link string) {
	h.n.IP(t, fmt.Sprintf("route replace default via %s dev %s", h.Router.IPv4, link), fmt.Sprintf("route replace ::/0 via %s dev %s", h.Router.IPv6, link))
}

func (h host) testSource(t *testing.T) {
	// The last is a neighbour of the service address, which the kernel would favour.
	for _, to := range []netip.Addr{h.Client.IPv4, netip.MustParseAddr("10.0.0.1"), h.Client.IPv6, netip.MustParseAddr("2001:db8:ff::1"), h.vips[1].Next()} {
		own := h.n.IPv6
		if to.Is4() {
			own = h.n.IPv4
		}
		lab.WantText(t, h.n.IP(t, "route get "+to.String()), "src "+own.String()+" ")
	}
}

func (h host) testPutBack(t *testing.T) {
	h.wantAnnounced(t, func() {
		h.n.IP(t, "address del "+h.vips[0].String()+"/32 dev eth0", "address del "+h.vips[1].String()+"/128 dev eth0")
	})
	h.n.Purelb.WaitLog(t, "something removed an address; putting it back")
}

func (h host) testOwnAddress(t *testing.T) {
	own := h.n.IPv4.String() + "/24 dev eth0"
	wantFirst := func() {
		t.Helper()
		h.restoreRoutes(t, "eth0")
		until(t, "the node's address, then the service address", func() bool {
			listed := strings.Split(h.n.IP(t, "address show dev eth0 to 0.0.0.0/0"), "\n")
			return len(listed) == 3 && strings.Contains(listed[0], h.n.IPv4.String()+"/24") && strings.Contains(listed[1], h.vips[0].String())
		})
	}
	h.n.IP(t, "address del "+own)
	waitGone(t, h.n, h.vips[0])
	h.n.IP(t, "address add "+own)
	wantFirst()

	// The same, too quickly for the agent to see the link without an address.
	h.n.Purelb.Pause(t)
	h.n.IP(t, "address del "+own, "address add "+own+" valid_lft 3600 preferred_lft 3600")
	h.n.Purelb.Resume(t)
	wantFirst()
}

func (h host) testRenumbering(t *testing.T) {
	other := netip.MustParseAddr("192.168.1.21")
	h.n.Sysctl(t, "net/ipv4/conf/eth0/promote_secondaries", "1")
	for _, change := range [][2]netip.Addr{{h.n.IPv4, other}, {other, h.n.IPv4}} {
		h.n.IP(t, "address add "+change[1].String()+"/24 dev eth0", "address del "+change[0].String()+"/24 dev eth0")
		if change[1] == h.n.IPv4 { // The connection to the API server lives again.
			h.waitLease(t, h.n, "to show the address", func(lease election.Lease, _ marks.NodeNotes) bool { return lease.Subnets[0].Addr == h.n.IPv4 })
		} else {
			h.n.Purelb.WaitLog(t, other.String()+"/24")
		}
		h.waitOn(t, h.n, h.vips...)
	}
}

func (h host) testMAC(t *testing.T) {
	mac := net.HardwareAddr{2, 0, 0, 9, 9, 9}
	h.wantAnnounced(t, func() { h.n.SetMAC(t, mac) })
	h.waitLease(t, h.n, "to show the MAC", func(lease election.Lease, _ marks.NodeNotes) bool { return lease.Subnets[0].MAC == election.MAC(mac) })
}

func (h host) testRename(t *testing.T) {
	for _, names := range [][2]string{{"eth0", "lan0"}, {"lan0", "eth0"}} {
		h.n.IP(t, "link set "+names[0]+" down", "link set "+names[0]+" name "+names[1], "link set "+names[1]+" up")
		h.restoreRoutes(t, names[1])
		h.waitOn(t, h.n, h.vips...)
		h.waitAnnotation(t, "web", h.vips[0], h.n, names[1])
	}
}

func (h host) testReplug(t *testing.T) {
	// No default route comes back, so the Node's address has to choose the link.
	h.wantAnnounced(t, func() { h.n.Replug(t) })
	h.restoreRoutes(t, "eth0")
}

func requesting(name string, vips ...string) lab.Service {
	s := lab.Service{Name: name, Annotations: map[string]string{"purelb.io/addresses": strings.Join(vips, ",")}}
	if len(vips) > 1 {
		s.Families = lab.DualStack
	}
	return s
}

func (h host) testForeignCopy(t *testing.T) {
	vip := netip.MustParseAddr("192.168.1.200")
	h.n.IP(t, "address add 192.168.1.200/24 dev eth0")
	s := requesting("taken", vip.String())
	s.Local, s.On = true, h.Nodes[:1]
	s.Annotations["purelb.io/announcing-IPv4"] = "node-a,eth0,192.168.1.200" // As in a manifest saved from another cluster.
	h.serve(t, s)
	h.WaitEvent(t, "taken", "AddressConflict", "node-a", "another program")
	if a := h.n.Addresses(t)[vip]; a.Bits() != 24 || a.Flags&unix.IFA_F_PERMANENT == 0 {
		t.Errorf("the other program's address became %+v", a)
	}
	h.n.IP(t, "address del 192.168.1.200/24 dev eth0")
	h.waitOn(t, h.n, vip)

	// With another mask the kernel takes a second copy, which the agent sees only after its own is there.
	h.n.IP(t, "address add 192.168.1.200/24 dev eth0")
	until(t, "only the other program's copy", func() bool {
		copies := h.n.Run(t, "ip", "-oneline", "address", "show", "to", vip.String())
		return strings.Contains(copies, "192.168.1.200/24") && !strings.Contains(copies, "192.168.1.200/32")
	})
	h.n.IP(t, "address del 192.168.1.200/24 dev eth0")
	h.waitOn(t, h.n, vip)
}

func (h host) testForeignHost(t *testing.T) {
	h.Client.Run(t, "ip", "address", "add", "192.168.1.201/32", "dev", "eth0")
	vip := h.serve(t, requesting("clash", "192.168.1.201"))[0]
	h.WaitEvent(t, "clash", "AddressConflict", h.Client.MAC.String())
	conflict := marks.Conflict{Addr: vip, MAC: election.MAC(h.Client.MAC)}
	h.waitLease(t, h.n, "to show the conflict", func(_ election.Lease, notes marks.NodeNotes) bool { return slices.Contains(notes.Conflicts, conflict) })
	defer h.Client.Run(t, "ip", "address", "del", "192.168.1.201/32", "dev", "eth0")
	h.EditService(t, "clash", func(svc *corev1.Service) { svc.Annotations["purelb.io/addresses"] = "192.168.1.209" })
	h.WaitHolder(t, netip.MustParseAddr("192.168.1.209"))
	h.waitLease(t, h.n, "to show none", func(_ election.Lease, notes marks.NodeNotes) bool { return len(notes.Conflicts) == 0 })
}

func (h host) testNodeAddress(t *testing.T) {
	other, s := h.Nodes[1], requesting("leased", "192.168.1.206")
	s.Local, s.On = true, h.Nodes[:1]
	vip := h.serve(t, s)[0]
	h.waitOn(t, h.n, vip)
	other.IP(t, "address add 192.168.1.206/31 dev eth0") // In a subnet of its own, and not in the Node's status.
	h.WaitEvent(t, "leased", "AddressConflict", "own address of node node-b")
	waitGone(t, h.n, vip)
	h.waitAnnotation(t, "leased", vip, nil, "")

	other.Purelb.Stop(t)
	h.EditService(t, "leased", func(svc *corev1.Service) { svc.Annotations["purelb.io/announcing-IPv4"] = "node-b,eth0,192.168.1.206" })
	other.Purelb.Start(t)
	h.waitAnnotation(t, "leased", vip, nil, "")
	if a := other.Addresses(t)[vip]; a.Bits() != 31 || a.Flags&unix.IFA_F_PERMANENT == 0 {
		t.Errorf("the node's own address became %+v", a)
	}
	other.IP(t, "address del 192.168.1.206/31 dev eth0")
	h.waitOn(t, h.n, vip)
}

func (h host) statePath() string { return filepath.Join(h.n.RunDir, "purelb", h.n.Name+".json") }

func (h host) testAdoption(t *testing.T) {
	s := requesting("old", "192.168.1.202", "2001:db8:1::1:202")
	s.Local, s.On = true, h.Nodes[:1]
	vips := h.serve(t, s)
	h.waitAnnotation(t, "old", vips[0], h.n, "eth0")
	h.waitAnnotation(t, "old", vips[1], h.n, "eth0")
	h.n.Purelb.Kill(t)
	if err := os.Remove(h.statePath()); err != nil {
		t.Fatal(err)
	}
	// As PureLB v0.13 leaves them: permanent, with the subnet's mask, and no address in the annotation.
	h.n.IP(t, "address del 192.168.1.202/32 dev eth0", "address add 192.168.1.202/24 dev eth0",
		"address del 2001:db8:1::1:202/128 dev eth0", "address add 2001:db8:1::1:202/64 dev eth0 nodad")
	h.EditService(t, "old", func(svc *corev1.Service) { svc.Annotations["purelb.io/announcing-IPv4"] = "node-a,eth0" })
	h.n.Purelb.Start(t)
	for _, vip := range vips {
		until(t, "a finite host address", func() bool {
			a := h.n.Addresses(t)[vip]
			return a.IsSingleIP() && a.Flags&unix.IFA_F_PERMANENT == 0
		})
		h.waitAnnotation(t, "old", vip, h.n, "eth0")
	}
	h.wantNothingMoved(t)
	lab.WantText(t, h.n.Run(t, "ip", "-4", "route"), "192.168.1.0/24")
	lab.WantText(t, h.n.Run(t, "ip", "-6", "route"), "2001:db8:1::/64")
}

func (h host) wantNothingMoved(t *testing.T) {
	t.Helper()
	h.n.Purelb.WaitReady(t)
	until(t, "the agent to reach the API server", func() bool { return h.n.Purelb.Metric(t, "purelb_election_lease_healthy") == 1 })
	h.staysOn(t, h.n, h.vips...)
	for _, name := range []string{"address_additions_total", "address_withdrawals_total", "garp_sent_total"} {
		if count := h.n.Purelb.Metric(t, "purelb_lbnodeagent_"+name); count != 0 {
			t.Errorf("%s is %v", name, count)
		}
	}
}

func (h host) testDamagedState(t *testing.T) {
	h.n.Purelb.Restart(t) // Takes in the last subtest's deletion.
	waitGone(t, h.n, netip.MustParseAddr("192.168.1.202"), netip.MustParseAddr("2001:db8:1::1:202"))
	h.n.Purelb.Kill(t)
	if err := os.WriteFile(h.statePath(), []byte(`{"version":1,"no`), 0o600); err != nil {
		t.Fatal(err)
	}
	h.n.Purelb.Start(t)
	h.n.Purelb.WaitLog(t, "it is damaged")
	h.wantNothingMoved(t)
}

func (h host) testLeftovers(t *testing.T) {
	other, foreign := h.Nodes[1], netip.MustParseAddr("192.168.1.203")
	h.CreateService(t, lab.Service{Name: "deleted", Local: true, On: h.Nodes[:1]})
	deleted := h.WaitAddresses(t, "deleted", 1)[0]
	h.waitOn(t, h.n, deleted)
	h.n.Purelb.Kill(t)
	h.n.IP(t, "address add 192.168.1.203/32 dev eth0 valid_lft 300 preferred_lft 300 noprefixroute")
	h.DeleteService(t, "deleted")
	h.SetEndpoints(t, "web", other)
	until(t, "both nodes to have the addresses", func() bool { return other.Has(t, h.vips[0]) && other.Has(t, h.vips[1]) })

	h.n.Purelb.Start(t)
	waitGone(t, h.n, append(h.vips, deleted)...)
	h.waitOn(t, other, h.vips...)
	if flags := other.Addresses(t)[h.vips[1]].Flags; flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0 {
		t.Errorf("the IPv6 address has the flags %#x", flags)
	}
	if !h.n.Has(t, foreign) {
		t.Error("an address that only looks like ours was removed")
	}
	h.SetEndpoints(t, "web", h.n)
	h.waitOn(t, h.n, h.vips...)
}

func (h host) testIPVS(t *testing.T) {
	vip := netip.MustParseAddr("192.168.1.204")
	for _, n := range h.Nodes {
		n.Sysctl(t, "net/ipv4/conf/all/arp_ignore", "0")
		// A bridge without ports stands in for kube-proxy's dummy link.
		n.IP(t, "link add kube-ipvs0 type bridge", "link set kube-ipvs0 arp off", "address add 192.168.1.204/32 dev kube-ipvs0")
		t.Cleanup(func() { n.IP(t, "link del kube-ipvs0") })
	}
	h.CreateService(t, requesting("ipvs", vip.String()))
	h.WaitEvent(t, h.n.Name, "HostSetting", "arp_ignore", "strictARP")
	h.waitLease(t, h.n, "to say that Leases decide", func(lease election.Lease, notes marks.NodeNotes) bool {
		return lease.Subnets[0].Mode == election.AnswersAll && len(notes.Warnings) > 0
	})
	for _, n := range h.Nodes {
		n.Sysctl(t, "net/ipv4/conf/all/arp_ignore", "1")
		n.Sysctl(t, "net/ipv4/conf/all/arp_announce", "2")
	}
	holder := h.WaitHolder(t, vip)
	h.waitLease(t, h.n, "to say that probes decide", func(lease election.Lease, notes marks.NodeNotes) bool {
		return lease.Subnets[0].Mode == election.Wire && len(notes.Warnings) == 0
	})
	h.DeleteService(t, "ipvs")
	until(t, "our copy to go", func() bool { return holder.IP(t, "address show dev eth0 to "+vip.String()) == "" })
	for _, n := range h.Nodes {
		lab.WantText(t, n.IP(t, "address show dev kube-ipvs0"), "192.168.1.204/32", "forever")
	}
}

func (h host) testBridge(t *testing.T) {
	h.n.IP(t, "link add br0 address "+h.n.MAC.String()+" type bridge", "link add spare type veth", "link set spare master br0",
		"link set eth0 master br0", "address flush dev eth0", "link set br0 up",
		"address add "+h.n.IPv4.String()+"/24 dev br0", "address add "+h.n.IPv6.String()+"/64 dev br0 nodad")
	h.restoreRoutes(t, "br0")
	h.waitOn(t, h.n, h.vips...)
	for _, vip := range h.vips {
		h.waitAnnotation(t, "web", vip, h.n, "br0")
		if listed := h.n.IP(t, "address show to "+vip.String()); strings.Count(listed, "\n") != 1 || !strings.Contains(listed, "br0") {
			t.Errorf("want it on the bridge alone: %s", listed)
		}
	}
}

func (h host) testCleanup(t *testing.T) {
	cleanup := lab.Command{Args: []string{"purelb", "cleanup"}}
	if r := h.n.Exec(t, cleanup); r.Code == 0 || !strings.Contains(r.Stderr, "first stop it") {
		t.Errorf("beside a running agent: %v", r)
	}
	h.n.Purelb.Stop(t)
	h.n.IP(t, "address add 192.168.1.205/32 dev br0 valid_lft 300 preferred_lft 300 noprefixroute")
	before := h.n.Addresses(t)
	lab.WantText(t, h.n.Exec(t, cleanup).OK(t), h.vips[0].String(), h.vips[1].String())
	if links := h.n.IP(t, "link show"); strings.Contains(links, "kube-lb0") {
		t.Errorf("the dummy interface is left: %s", links)
	}
	for addr, a := range before {
		if a.Link != "kube-lb0" && h.n.Has(t, addr) == slices.Contains(h.vips, addr) {
			t.Errorf("%s: only the service addresses must go", addr)
		}
	}
	if left, _ := os.ReadDir(filepath.Dir(h.statePath())); len(left) > 0 {
		t.Errorf("the state directory still has %v", left)
	}
	lab.WantText(t, h.n.Exec(t, cleanup).OK(t), "nothing to remove")
}
