//go:build linux

package local

import (
	"net/netip"
	"slices"

	"purelb/election"
	"purelb/internal/placement"
)

// UseLinksOf makes the links whose subnets have the API server's addresses usable, whatever the settings say.
// It drops any other address that the last agent had as the API server's.
func (l *Loop) UseLinksOf(addrs []netip.Addr) {
	for addr, v := range l.vips {
		if v.unconfirmed && l.Election.VIP(addr).ControlPlane && !slices.Contains(addrs, addr) {
			l.RemoveVIP(addr)
		}
	}
	l.controlPlane = addrs
	l.chooseLinks()
}

// SetControlPlane says whether this node is a candidate for an address as the API server's. While it is, what
// other sources say of that address changes nothing: Services that share it follow its holder.
func (l *Loop) SetControlPlane(addr netip.Addr, candidate bool) {
	v := l.vips[addr]
	switch {
	case candidate == (v != nil && v.controlPlane):
	case candidate:
		var users []string
		if v != nil {
			users = v.users
		}
		l.SetVIP(election.VIP{Addr: addr, ControlPlane: true}, users)
		l.vips[addr].controlPlane = true
		l.AdoptPermanent(addr)
	default:
		v.controlPlane = false
		l.RemoveVIP(addr)
	}
}

// HasPermanent reports whether [Loop.AdoptPermanent] would find an address.
func (l *Loop) HasPermanent(addr netip.Addr) bool {
	return slices.ContainsFunc(l.links.Usable, func(link placement.Link) bool { return l.isPermanent(link.Index, addr) })
}
