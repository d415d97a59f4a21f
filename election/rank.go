package election

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"

	"purelb/internal/base"
)

// candidate is one node, with all that ranks it for one VIP.
type candidate struct {
	node string
	addr netip.Addr
	Preference
	lost, noProxy, drained, excluded, notReady bool
	// absent nodes have no live Lease for the subnet, so probably no agent.
	absent bool
	plain  bool // The node runs PureLB.
	// controlPlane is set if the VIP is the API server's address.
	controlPlane bool
}

func newCandidate(v VIP, node string, n Node) candidate {
	pref, ok := v.Nodes[node]
	if !ok {
		pref = v.Others
	}
	return candidate{
		node: node, addr: v.Addr, Preference: pref,
		lost: n.Deleted, noProxy: n.NoProxy, drained: n.Drained, excluded: n.Excluded, notReady: n.NotReady,
	}
}

func (m *Machine) ownCandidate(v *vip) candidate {
	if v.ControlPlane {
		return controlCandidate(v, m.self, m.fitness(), m.leaving())
	}
	s := newCandidate(v.VIP, m.self, m.nodes[m.self])
	s.drained, s.Due = s.drained || m.leaving(), m.ownDue(v, s.Preference)
	return s
}

func (m *Machine) peerCandidate(v *vip, p *peer) candidate {
	if v.ControlPlane {
		return m.peerControlCandidate(v, p)
	}
	mb := p.member
	s := newCandidate(v.VIP, p.name(), m.nodes[p.name()])
	s.lost = s.lost || s.notReady && mb.expired
	s.drained = s.drained || mb.lease.Drained || p.holdings.leaving
	s.absent, s.plain, s.Due = mb.expired, mb.lease.Plain, peerDue(p)
	return s
}

func (m *Machine) subnetCandidate(v *vip, sp subnetPeer) candidate {
	s := m.peerCandidate(v, sp.peer)
	s.absent = !sp.live() && !v.ControlPlane
	return s
}

// compare is negative if a ranks before b.
func (a candidate) compare(b candidate) int {
	if c := cmp.Or(a.compareMerit(b), falseFirst(b.Home, a.Home)); c != 0 {
		return c
	}
	return a.compareHash(b)
}

func (a candidate) compareMerit(b candidate) int {
	return cmp.Or(
		falseFirst(a.lost, b.lost),
		falseFirst(a.noProxy, b.noProxy),
		falseFirst(a.drained, b.drained),
		falseFirst(a.Cordoned, b.Cordoned),
		falseFirst(a.excluded, b.excluded),
		falseFirst(a.notReady || a.absent, b.notReady || b.absent),
		cmp.Compare(a.Tier, b.Tier),
		cmp.Compare(b.Weight, a.Weight),
	)
}

// compareHash is PureLB's order, which is the same in every node's view.
func (a candidate) compareHash(b candidate) int {
	x, y := hash(a.node, a.addr), hash(b.node, b.addr)
	return bytes.Compare(x[:], y[:])
}

func hash(node string, addr netip.Addr) [sha256.Size]byte {
	text := append(make([]byte, 0, 128), node...)
	return sha256.Sum256(addr.AppendTo(append(text, '#')))
}

// displaces says why the holder h is unfit beside a, or "" if a must leave the VIP with h.
func (a candidate) displaces(h candidate) Reason {
	why := func(holderIsWorse bool, r Reason) Reason {
		if holderIsWorse {
			return r
		}
		return ""
	}
	switch {
	case a.controlPlane:
		return a.displacesControlNode(h)
	case a.Barred:
		return ""
	case h.Barred:
		return Ineligible
	case a.lost != h.lost:
		return why(h.lost, NodeLost)
	case a.noProxy != h.noProxy:
		return why(h.noProxy, NoProxy)
	case a.drained != h.drained:
		return why(h.drained, Drained)
	case a.notReady: // A mere preference is no reason to move to a sick node.
		return ""
	case a.Cordoned != h.Cordoned:
		return why(h.Cordoned, Cordoned)
	case a.excluded != h.excluded:
		return why(h.excluded, Excluded)
	case a.Tier != h.Tier:
		return why(a.Tier < h.Tier, BetterTier)
	default:
		return a.preferredOver(h)
	}
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// order returns the candidates among the live nodes, best first. A node that
// runs PureLB holds a VIP exactly when its hash is the lowest of all, whatever
// else we know, so it is then first, and otherwise no candidate.
func order(live []candidate) []candidate {
	var ranked []candidate
	if len(live) > 0 {
		if lowest := slices.MinFunc(live, candidate.compareHash); lowest.plain {
			ranked = append(ranked, lowest)
		}
	}
	live = slices.DeleteFunc(live, func(s candidate) bool { return s.plain || s.Barred })
	slices.SortFunc(live, candidate.compare)
	return append(ranked, live...)
}

// Rank orders the candidates for a VIP, best first, given live Leases. It is for
// tools that explain or predict the election. For a pinned VIP, pass only the
// Leases of the nodes on its link.
func Rank(v VIP, leases []Lease, nodes map[string]Node) []string {
	return base.Map(rank(v, leases, nodes), func(s candidate) string { return s.node })
}

func rank(v VIP, leases []Lease, nodes map[string]Node) []candidate {
	var live []candidate
	for _, l := range leases {
		if v.Link != 0 || slices.ContainsFunc(l.Subnets, func(p Presence) bool { return p.Prefix.Contains(v.Addr) }) {
			s := newCandidate(v, l.Node, nodes[l.Node])
			s.drained, s.plain = s.drained || l.Drained, l.Plain
			live = append(live, s)
		}
	}
	return order(live)
}
