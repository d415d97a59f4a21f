package election

// Users may want a VIP on certain nodes. Such a preference moves a VIP away from a fit holder, but only the
// node that would gain the VIP decides when. The holder merely gives way once that node has it too, so the
// two need no common clock.

// Due says on what grounds a node may take a VIP from a fit holder.
type Due uint8

// Each includes those before it.
const (
	NotDue Due = iota
	DueByWeight
	DueAtHome
)

// ownDue is the Due by which this node judges itself. A holder judges as its peers do.
func (m *Machine) ownDue(v *vip, pref Preference) Due {
	if v.active == nil {
		return pref.Due
	}
	return assumedDue(v.active.displaced != nil || !m.wasCutOff(v.link))
}

// peerDue presumes that a peer which has a VIP of ours took it when that was due. That is not so if the
// peer was cut off, and has had the VIP all along. Nor is it so if the peer's Lease may be a dead node's.
func peerDue(p *peer) Due { return assumedDue(p.member.seenRenewing && !p.holdings.cutOff) }

func assumedDue(trusted bool) Due {
	if trusted {
		return DueAtHome
	}
	return NotDue
}

// preferredOver says why a may take a VIP from h, which is as fit as a, or "".
func (a candidate) preferredOver(h candidate) Reason {
	switch {
	case !a.Preempts:
		return ""
	case a.Weight > h.Weight && a.Due >= DueByWeight:
		return Preferred
	case a.Weight == h.Weight && a.Home && !h.Home && a.Due >= DueAtHome:
		return Rebalanced
	}
	return ""
}

// Equals returns the best candidates for a VIP: those among which only Home and the hash decide. Its
// arguments are those of [Rank].
func Equals(v VIP, leases []Lease, nodes map[string]Node) (names []string) {
	ranked := rank(v, leases, nodes)
	for _, s := range ranked {
		if s.compareMerit(ranked[0]) == 0 {
			names = append(names, s.node)
		}
	}
	return names
}
