package read

import (
	"go4.org/netipx"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

// rangeLink reads the interface and the gateway of a range that has its subnet.
func (k *checker) rangeLink(r *model.Range, p *model.Pool, path string, entry purelbv2.AddressPool) {
	switch {
	case entry.Interface == "" && entry.Gateway == "":
		return
	case entry.Interface == "" && p.Type == model.TypeLocal:
		k.fail(path+".gateway", "add interface, with the name of the link that the gateway is on", "it is set, but the range names no interface")
		return
	case p.Type != model.TypeLocal:
		k.fail(path, "remove them, or use spec.local", "interface and gateway are for local ranges, and this one is routed")
		return
	}
	k.check(path+".interface", checkLinkName(entry.Interface))
	if r.Interface = entry.Interface; r.Subnet.Bits() < 8 {
		k.fail(path+".subnet", "write the subnet that the hosts on the link have", "%s is too wide for one link", r.Subnet)
	}
	if entry.Gateway == "" || !k.check(path+".gateway", base.CheckFilledIn(entry.Gateway)) {
		return
	}
	gateway, ok := base.ParseAddr(entry.Gateway)
	isEdge := gateway.Is4() && r.Subnet.Bits() < 31 && (gateway == r.Subnet.Addr() || gateway == netipx.PrefixLastIP(r.Subnet))
	switch {
	case !ok:
		k.fail(path+".gateway", "write one address, without a length", "%s is not an address", safetext.Quote(entry.Gateway))
	case r.First.Is6() && gateway.Is6() && gateway.IsLinkLocalUnicast(), r.Subnet.Contains(gateway) && !isEdge:
		r.Gateway = gateway
	default:
		k.fail(path+".gateway", "write the router's address on "+safetext.Quote(entry.Interface), "%s is no host's address in subnet %s", gateway, r.Subnet)
	}
}
