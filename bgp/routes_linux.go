package bgp

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/osrg/gobgp/v4/pkg/apiutil"
	packet "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"purelb/internal/base"
)

// Announcement says how one of our addresses is advertised.
type Announcement struct {
	// Interface and Bits are where the address is, and its length there.
	Interface string
	Bits      int
	Routes    []Route
}

// Route is a prefix to advertise. Routes for one prefix add up: a peer gets
// the communities of all those that are meant for it.
type Route struct {
	Prefix netip.Prefix `json:"Prefix"`
	Offer
}

// Offer says who gets a route, and with what.
type Offer struct {
	// Peers holds names of sessions. Empty means all.
	Peers []string `json:"Peers"`
	// Communities holds standard and large ones, as A:B and A:B:C.
	Communities []string `json:"Communities"`
	// LocalPref is 0 for the default.
	LocalPref uint32 `json:"LocalPref"`
}

func (o Offer) key() string { return fmt.Sprintf("%q %q %d", o.Peers, o.Communities, o.LocalPref) }

// table counts who wants each of our routes, so that an aggregate lasts as
// long as any address in it, and a change costs the same in a table of any size.
//
// GoBGP has one copy of a route for all peers. So a route goes in with a tag
// for each of its offers, and the export policy turns tags into attributes.
type table struct {
	wanted map[netip.Prefix]map[*offer]int
	// sent holds the tags with which GoBGP has each prefix.
	sent  map[netip.Prefix][]uint32
	dirty map[netip.Prefix]struct{}

	offers map[string]*offer
	// newOffers is set when the policy lacks some.
	newOffers bool
	lastTag   uint32
}

type offer struct {
	Offer
	tag   uint32
	users int
}

func newTable() *table {
	return &table{
		wanted:  map[netip.Prefix]map[*offer]int{},
		sent:    map[netip.Prefix][]uint32{},
		dirty:   map[netip.Prefix]struct{}{},
		offers:  map[string]*offer{},
		lastTag: lastFixedTag,
	}
}

func (t *table) add(routes ...Route) {
	for _, r := range routes {
		o := t.offers[r.key()]
		if o == nil {
			t.lastTag++
			o = &offer{Offer: r.Offer, tag: t.lastTag}
			t.offers[r.key()], t.newOffers = o, true
		}
		if t.wanted[r.Prefix] == nil {
			t.wanted[r.Prefix] = map[*offer]int{}
		}
		o.users++
		t.wanted[r.Prefix][o]++
		t.dirty[r.Prefix] = struct{}{}
	}
}

// remove undoes add.
func (t *table) remove(routes ...Route) {
	for _, r := range routes {
		o, users := t.offers[r.key()], t.wanted[r.Prefix]
		o.users--
		users[o]--
		if users[o] == 0 {
			delete(users, o)
		}
		if len(users) == 0 {
			delete(t.wanted, r.Prefix)
		}
		t.dirty[r.Prefix] = struct{}{}
	}
}

// forgetSent prepares for a new GoBGP.
func (t *table) forgetSent() {
	clear(t.sent)
	for p := range t.wanted {
		t.dirty[p] = struct{}{}
	}
}

// flush gives GoBGP the prefixes that have changed, new ones first.
func (t *table) flush(e *engine) (changed bool, err error) {
	if len(t.dirty) == 0 {
		return false, nil
	}
	for _, adding := range []bool{true, false} {
		for p := range t.dirty {
			var tags []uint32
			for o := range t.wanted[p] {
				tags = append(tags, o.tag)
			}
			slices.Sort(tags)
			if adding != (len(tags) > 0) || slices.Equal(tags, t.sent[p]) {
				continue
			}
			if err := e.setRoute(p, tags); err != nil {
				return true, fmt.Errorf("advertise %s: %w", p, err)
			}
			t.sent[p], changed = tags, true
			if !adding {
				delete(t.sent, p)
			}
		}
	}
	t.dirty = map[netip.Prefix]struct{}{} // A cleared map would stay as slow to walk as it was large.
	maps.DeleteFunc(t.offers, func(_ string, o *offer) bool { return o.users == 0 })
	return changed, nil
}

// setRoute adds or replaces one of our routes, or without tags removes it.
func (e *engine) setRoute(p netip.Prefix, tags []uint32) error {
	nlri, err := packet.NewIPAddrPrefix(p)
	if err != nil {
		return err
	}
	unspecified := netip.IPv6Unspecified() // GoBGP puts each session's own address in its place.
	if p.Addr().Is4() {
		unspecified = netip.IPv4Unspecified()
	}
	nextHop, _ := packet.NewPathAttributeNextHop(unspecified) // It fails only for an invalid address.
	attrs := []packet.PathAttributeInterface{
		packet.NewPathAttributeOrigin(packet.BGP_ORIGIN_ATTR_TYPE_IGP),
		nextHop,
		// No learned route may displace ours. The export policy resets this.
		packet.NewPathAttributeLocalPref(math.MaxUint32),
	}
	if len(tags) > 0 {
		communities := base.Map(tags, func(tag uint32) *packet.LargeCommunity { return packet.NewLargeCommunity(0, tagSpace, tag) })
		attrs = append(attrs, packet.NewPathAttributeLargeCommunities(communities))
	}
	paths := []*apiutil.Path{{Family: apiutil.ToFamily(families[FamilyOf(p.Addr())]), Nlri: nlri, Attrs: attrs}}
	if len(tags) == 0 {
		return e.DeletePath(apiutil.DeletePathRequest{Paths: paths})
	}
	_, err = e.AddPath(apiutil.AddPathRequest{Paths: paths})
	return err
}
