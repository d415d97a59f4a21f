//go:build linux

package local

import (
	"net/netip"
	"time"

	"go.uber.org/zap"
)

// startRounds begins a series of gratuitous ARP or unsolicited neighbour advertisements for a held
// address, in place of any series under way.
func (l *Loop) startRounds(addr netip.Addr, delay time.Duration) {
	l.vips[addr].roundsLeft = l.settings.GARP.Count
	if delay == 0 {
		l.sendRound(addr)
	} else {
		l.rounds.Set(addr, time.Now().Add(delay))
	}
}

func (l *Loop) sendRound(addr netip.Addr) {
	l.rounds.Cancel(addr)
	if !l.settings.GARP.Enabled {
		return
	}
	v := l.vips[addr]
	err := l.opts.Wire.Announce(l.links.ports[v.link], addr)
	l.metrics.announced(addr, err)
	if err != nil {
		l.opts.Log.Debug("could not send an announcement", zap.Error(err))
	}
	v.roundsLeft--
	if v.roundsLeft > 0 {
		l.rounds.Set(addr, time.Now().Add(l.settings.GARP.Interval))
	}
}

func (l *Loop) sendDueRounds() {
	for start := time.Now(); time.Since(start) < TurnBudget; {
		addr, due := l.rounds.Take(start)
		if !due {
			return
		}
		l.sendRound(addr)
	}
}

// announceNewMACs announces the held addresses whose link has changed its MAC.
func (l *Loop) announceNewMACs() {
	for addr, v := range l.vips {
		if port, held := l.links.ports[v.link]; held && port.MAC != v.mac {
			v.mac = port.MAC
			l.startRounds(addr, 0)
		}
	}
}
