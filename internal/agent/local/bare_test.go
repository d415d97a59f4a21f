//go:build linux

package local

import (
	"net/netip"
	"testing"
	"time"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/model"
)

var linkLocal = netip.MustParsePrefix("fe80::1/64")

// meetBarePeer starts a node with a link-local address, beside a peer that has no address in its subnet.
func (n *node) meetBarePeer(named ...model.NamedRange) {
	n.kernel.edit(func() { n.kernel.addrs[linkLocal.Addr()] = announcer.Address{Prefix: linkLocal} })
	n.sync()
	n.do(func(l *Loop) {
		settings := defaults()
		settings.Named = named
		l.Configure(settings)
		l.Election.SetLease(time.Now(), election.Lease{Node: "b", Duration: time.Hour, Renewed: time.Now(), Subnets: []election.Presence{
			{Prefix: own.Masked(), MAC: election.MAC{2, 0, 0, 0, 0, 2}, Link: "eth1", LinkLocal: netip.MustParseAddr("fe80::2")},
		}})
	})
}

// wantPresence checks what the node's Lease says of its one subnet now.
func (n *node) wantPresence(mode election.Mode, linkLocal netip.Addr) {
	n.t.Helper()
	n.updates <- func(l *Loop) {
		if got := l.Election.Lease().Subnets; len(got) != 1 || got[0].Mode != mode || got[0].LinkLocal != linkLocal {
			n.t.Errorf("the Lease has %+v, want the mode %s and the link-local address %s", got, mode, linkLocal)
		}
	}
	n.loop.Wake.Notify()
	pass(0)
}

func TestBesideANodeWithoutAnAddress(t *testing.T) {
	scenario(t, "probes decide although no range names our link", func(t *testing.T, n *node) {
		n.meetBarePeer()
		n.wantPresence(election.Wire, linkLocal.Addr())
		n.do(func(l *Loop) { l.Election.RemoveLease(time.Now(), "b") })
		pass(time.Hour)
		n.wantPresence(election.Wire, netip.Addr{})
	})
	scenario(t, "a link that comes up has a while to get its link-local address", func(t *testing.T, n *node) {
		n.meetBarePeer(model.NamedRange{Interfaces: []string{"eth0"}, First: vip1, Last: vip2, Subnet: own.Masked()})
		n.kernel.edit(func() { n.kernel.down = true; delete(n.kernel.addrs, linkLocal.Addr()) })
		pass(time.Second)
		n.kernel.edit(func() { n.kernel.down = false })
		pass(time.Second)
		n.wantPresence(election.Wire, linkLocal.Addr())
		pass(linkLocalWait)
		n.wantPresence(election.NoIPv6, netip.Addr{})
	})
}
