package election

import "time"

// A check finds out whether anyone answers for a VIP. A glance is its cheap
// relative: one broadcast, which becomes a check only if something replies.

const (
	// briefTries suffice where we have other grounds to think that a VIP is free:
	// it is new, or a burst has already gone unanswered. They take 12 ms.
	briefTries = 3
	// conflictBudget is the most probes a second spent on standing conflicts, and
	// on unfit holders that have no agent to let go.
	conflictBudget = 5
)

type check struct {
	attempt
	// careful checks take as long, and are as sure, as a burst.
	careful bool
	// claiming checks go on past an unfit holder's answer, to find any successor.
	claiming bool
	// refreshed says that we have repeated a last try that a hiccup made stale.
	refreshed bool
	// suspect is a MAC to ask directly.
	suspect MAC
	// glanced is set instead of all the above after a glance.
	glanced bool
}

func (m *Machine) startCheck(v *vip, c check) {
	c.attempt = attempt{began: m.now, due: m.now, drops: v.link.drops}
	v.check, v.lookAt = c, time.Time{}
	m.poke(v)
}

// runCheck sends the next try if it is due, and reports whether the check has
// ended without an answer. The caller then clears it.
func (m *Machine) runCheck(v *vip) (ended bool) {
	c := &v.check
	if m.reached(c.due) {
		limit, gap := briefTries, m.tryGap()*2/5
		if c.careful {
			limit, gap = burstTries, m.tryGap()
		}
		if v.stranger != (MAC{}) {
			gap *= 5 // Nothing is lost by waiting, and a host on Wi-Fi may be slow.
		}
		if c.spent(v.link, limit) {
			// Only once, or a caller that is always late would never claim.
			if c.refreshed || m.hiccupAt.Before(c.due) {
				return true
			}
			c.refreshed = true
		}
		if c.suspect != (MAC{}) {
			m.askFor(v, c.suspect)
		}
		// One unicast usually settles it, and spares the LAN a broadcast.
		if c.suspect == (MAC{}) || c.tries > 0 {
			m.askFor(v, MAC{})
		}
		if h := v.standby.holder; h != nil && !c.claiming && c.tries > 0 {
			m.askIfAlive(h, c.began)
		}
		c.tries++
		c.due = m.now.Add(gap)
	}
	m.timers.by(v, c.due)
	return false
}

// askIfAlive asks for a holder's own address, to tell whether it is dead or has only let go.
// One question serves all the checks under way.
func (m *Machine) askIfAlive(h *peer, since time.Time) {
	if !h.heardAt.After(since) && !m.within(h.question.respondent(h.mac).askedAt, m.tryGap()) {
		m.askPeer(h, h.mac)
	}
}

func (m *Machine) glance(v *vip) {
	v.check = check{glanced: true}
	m.askFor(v, MAC{})
}

// suspect follows up an unconfirmed reply or an announcement, so that no check
// ends before the sender has had its chance. A dead peer's MAC is no reason to
// delay: a switch is answering for it.
func (m *Machine) suspect(v *vip, mac MAC) {
	p := v.subnet.peerWith(mac)
	switch {
	case p != nil && (p.state == silent || p == v.standby.holder):
	case v.check.running():
		v.check.careful, v.check.suspect = true, mac
	case v.check.glanced:
		m.startCheck(v, check{careful: true, suspect: mac})
		v.check.due = m.now.Add(m.tryGap())
	}
}

// conflict handles an answer from a host that is not one of the subnet's peers.
// An established holder stays, since its clients have connections. One that has
// only just claimed the VIP was too quick, and backs out.
func (m *Machine) conflict(v *vip, mac MAC) {
	// A second stranger matters only once the first has stopped answering.
	news := v.stranger == MAC{} || v.stranger != mac && v.check.tries > briefTries
	if !news && (v.stranger != mac || !v.check.running()) {
		return
	}
	if v.tenure != nil && m.within(v.tenure.claimedAt, probation) {
		m.release(v, addressInUse)
	}
	reporter := v.tenure != nil || v.standby.holder == nil && m.ahead(v) == 0
	if news && reporter && !m.ownedByAnother(mac, nil) {
		m.emit(Action{Kind: Conflict, Addr: v.Addr, Link: v.link.Index, MAC: mac})
	}
	if news {
		m.revision++
	}
	v.stranger, v.lastStranger, v.strangerAt, v.standby.fresh = mac, mac, m.now, false
	v.check, v.lookAt = check{}, m.nextNag()
	m.poke(v)
}

// nextNag returns when to probe again for a standing problem. They share one
// budget, so the more there are, the less often each is probed.
func (m *Machine) nextNag() time.Time {
	m.nagAt = later(m.nagAt, m.now).Add(time.Second / conflictBudget)
	return later(m.nagAt, m.now.Add(slowPeriod))
}
