//go:build linux

package local

import (
	"cmp"
	"net/netip"
	"time"

	"purelb/election"
	"purelb/internal/placement"
)

// linkLocalWait is how long after its carrier a link may get its link-local address.
const linkLocalWait = 3 * time.Second

// linkHistory is what the loop remembers of a link from one listing to the next.
type linkHistory struct {
	carrier bool
	// carrierSince is zero for a carrier that was there at the start.
	carrierSince time.Time
	// linkLocal is the last link-local address that the link has had.
	linkLocal netip.Addr
}

// addBareSubnets tells the election what it needs of a link where this node, or a peer, may have no address.
func (l *Loop) addBareSubnets(told *election.Link, link placement.Link) {
	told.Named, told.Bare, told.LinkLocal = link.Named, link.Bare, link.LinkLocal()
	told.Gateway = cmp.Or(told.Gateway, link.Gateway)
	// Without a link-local address Leases would decide for a moment, on every node, and move addresses.
	history := l.links.history[link.Index]
	if until := history.carrierSince.Add(linkLocalWait); link.Carrier && !told.LinkLocal.IsValid() && time.Now().Before(until) {
		told.Bare, told.LinkLocal = nil, history.linkLocal
		l.keeper.ReadBy(until)
	}
}

func (k *links) updateHistory() {
	before := k.history
	k.history = map[int]linkHistory{}
	for _, link := range k.All {
		h := before[link.Index]
		if link.Carrier && !h.carrier && before != nil {
			h.carrierSince = time.Now()
		}
		k.history[link.Index] = linkHistory{link.Carrier, h.carrierSince, cmp.Or(link.LinkLocal(), h.linkLocal)}
	}
}
