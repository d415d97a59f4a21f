package placement

import (
	"fmt"
	"net/netip"
	"slices"

	"purelb/dhcp"
	"purelb/internal/model"
)

// ForDHCP returns the link on which this node asks for a lease: the one that the record names, else the one in
// the subnet of its address, else the one with the default route, else the first.
func (ls Links) ForDHCP(r dhcp.Record) (dhcp.Link, error) {
	var found *Link
	for _, l := range ls.Usable {
		fits := !l.Reserved && slices.ContainsFunc(l.Own, func(p netip.Prefix) bool { return p.Addr().Is4() }) &&
			(r.Interface == "" || r.Interface == l.Name) && (!r.Bound() || l.Contains(r.Lease.Addr))
		if fits && (found == nil || l.Default && !found.Default) {
			found = &l
		}
	}
	if found == nil {
		return dhcp.Link{}, fmt.Errorf("the node has no IPv4 address on %s: give it one, or correct spec.dhcp.interface", (&model.DHCP{Interface: r.Interface}).Link())
	}
	return dhcp.Link{Index: found.Index, Name: found.Name, MAC: found.MAC, Own: found.Own}, nil
}
