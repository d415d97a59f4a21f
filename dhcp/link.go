package dhcp

import (
	"fmt"
	"net/netip"
	"slices"

	"purelb/internal/base"
)

// Link is the interface on which a node asks.
type Link struct {
	Index int
	Name  string
	MAC   [6]byte
	// Own holds the node's own address in each subnet of the link.
	Own []netip.Prefix
}

// CheckOffer says why an offered address must be neither taken nor declined, and the fix; or returns "".
// owner names the node that has the address, if any.
func (r Record) CheckOffer(link Link, offer Reply, owner string) string {
	offers := fmt.Sprintf("the DHCP server %s offers %s", offer.Server, offer.Addr)
	usable := func(own netip.Prefix) bool {
		return own.Contains(offer.Addr) && !slices.Contains(base.Edges(own), offer.Addr)
	}
	switch {
	case owner != "" && r.UseNodeMAC:
		return fmt.Sprintf("%s, the own address of node %s, so it goes by MAC and not by client identifier: turn spec.dhcp.useNodeMAC off", offers, owner)
	case owner != "":
		return fmt.Sprintf("%s, the own address of node %s: take that out of the server's range, or make a reservation for %s", offers, owner, r.MAC())
	case !slices.ContainsFunc(link.Own, usable):
		return fmt.Sprintf("%s, which is no host's address in a subnet of %s: give the nodes an address in the server's subnet, or correct spec.dhcp.interface", offers, link.Name)
	case r.Want.IsValid() && offer.Addr != r.Want:
		return fmt.Sprintf("%s in place of %s: make a reservation for %s, or ask for no particular address", offers, r.Want, r.MAC())
	}
	return ""
}

// Silence says that no server answers on link, and the fix.
func (r Record) Silence(link Link) string {
	text := fmt.Sprintf("no DHCP server answers on %s: check that one runs there, has a free address and serves unknown clients", link.Name)
	if r.UseNodeMAC {
		return text
	}
	return text + "; if the switch does DHCP snooping, set spec.dhcp.useNodeMAC"
}
