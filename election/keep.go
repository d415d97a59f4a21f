package election

import "time"

// A healthy holder keeps its VIP. An unfit one keeps it until a successor has
// it too, so that a planned move has no gap.

const (
	// handOverLimit is how long a holder that must let go waits for a successor.
	handOverLimit = time.Second
	// apiUpdateSlack is how long before a change of holder its cause may have reached us.
	apiUpdateSlack = time.Second
)

// active is the state of a VIP that we hold, as standby is of one that we do not.
type active struct {
	since     instant
	claimedAt instant // The same, but zero if adopted.
	first     bool    // We knew of no holder before us.
	// adopted says that an earlier agent took the VIP, and we have yet to see that nobody else has since.
	adopted bool
	// unverified says that we have yet to ask whether a foreign host has the VIP.
	unverified bool
	// takenFrom names the holder whose silence made us claim.
	takenFrom  string
	unfitSince instant

	// displaced is the unfit holder that we claimed from, while it still has the VIP.
	displaced *peer
	// rival is any other peer that has it too. Either has had it since rivalSince.
	rival      *peer
	rivalSince instant
	// finalCheck says that we give way if the rival answers the next check.
	finalCheck bool
	// contested says that another host has announced the VIP since we did.
	contested bool

	announcing announcing
}

func (m *Machine) keep(v *vip) {
	if m.outrankedByUnheard(v) {
		m.release(v, Outranked)
		return
	}
	why, deadline := m.handOver(v)
	if m.reached(deadline) {
		m.release(v, why)
		return
	}
	m.reviewBy(v, deadline)
	if !m.settleByHello(v) {
		m.lookForDuplicates(v)
	}
}

// handOver watches for a successor once we are unfit. It returns when we must
// let go even without one, if ever.
func (m *Machine) handOver(v *vip) (Reason, instant) {
	t, me := v.active, m.ownCandidate(v)
	successor := false
	for _, sp := range v.subnet.peers {
		if sp.state == alive || sp.state == untried && sp.live() {
			successor = successor || m.subnetCandidate(v, sp).displaces(me) != ""
		}
	}
	mustGo := me.Barred || m.leaving()
	if !successor && !mustGo {
		t.unfitSince = 0
		return "", 0
	}
	if t.unfitSince == 0 {
		t.unfitSince = m.now
		if !claimsAreKnown(v) {
			m.checkBy(v, m.now.Add(secondCheckDelay)) // In case we miss the successor's announcement.
		}
	}
	why := Drained
	if me.Barred {
		why = Ineligible
	}
	switch {
	case !mustGo:
		return "", 0
	case successor:
		return why, max(t.unfitSince, m.leftAt).Add(handOverLimit)
	default:
		return why, m.now
	}
}

// whyUnfit says why we may take a VIP from a peer that holds it, or "". Only the API
// server or the holder itself can tell us, so without them every holder is fit.
func (m *Machine) whyUnfit(v *vip, holder *peer) Reason {
	other := m.peerCandidate(v, holder)
	why := m.ownCandidate(v).displaces(other)
	// A control node that has yet to reach the API server may be drained too, and not know it.
	informed := m.api.inTouch || holder.holdings.leaving || v.ControlPlane && (m.api.reached || other.drained || why == APIServerDown)
	if !informed {
		return ""
	}
	return why
}
