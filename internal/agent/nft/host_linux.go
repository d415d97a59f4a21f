package nft

import (
	"net/netip"

	"purelb/announcer"
)

// GuardedHost is a Host whose addresses are filtered before they are put on a link, and for as long as they are
// there. Like a Host's keeper, it is for one goroutine.
type GuardedHost struct {
	*announcer.Host
	rules *Rules
	// ours holds the addresses that are ours, as far as this Host knows.
	ours map[linkAddress]bool
}

type linkAddress struct {
	link int
	addr netip.Addr
}

// Guarded returns a GuardedHost. Several may share the Rules, and pass an address between them.
func (r *Rules) Guarded(host *announcer.Host) *GuardedHost {
	return &GuardedHost{host, r, map[linkAddress]bool{}}
}

// Put is [announcer.Host.Put]. Another program's address is never filtered.
func (g *GuardedHost) Put(link int, p netip.Prefix, o announcer.Options) error {
	at := linkAddress{link, p.Addr()}
	if found, there := g.Lookup(link, p.Addr()); !there || found.Ours {
		g.set(at, true)
		g.rules.Guard(o.Valid, p.Addr())
	}
	defer g.follow(at)
	return g.Host.Put(link, p, o)
}

// Remove is [announcer.Host.Remove].
func (g *GuardedHost) Remove(link int, addr netip.Addr) error {
	defer g.follow(linkAddress{link, addr})
	return g.Host.Remove(link, addr)
}

// Read is [announcer.Host.Read]. It notices the addresses that have gone without us.
func (g *GuardedHost) Read() (announcer.Links, error) {
	links, err := g.Host.Read()
	if err != nil {
		return nil, err
	}
	for at := range g.ours {
		g.follow(at)
	}
	return links, nil
}

// follow ends the filtering of an address that is no longer ours on a link.
func (g *GuardedHost) follow(at linkAddress) {
	if found, _ := g.Lookup(at.link, at.addr); !found.Ours {
		g.set(at, false)
	}
}

func (g *GuardedHost) set(at linkAddress, isOurs bool) {
	switch {
	case isOurs && !g.ours[at]:
		g.ours[at] = true
		g.rules.countCopies(at.addr, 1)
	case !isOurs && g.ours[at]:
		delete(g.ours, at)
		g.rules.countCopies(at.addr, -1)
	case !isOurs:
		g.rules.countCopies(at.addr, 0) // The last process may have filtered it.
	}
}
