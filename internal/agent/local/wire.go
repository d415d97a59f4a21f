//go:build linux

package local

import (
	"errors"
	"net/netip"
	"syscall"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/base/ether"
)

// Wire is the part of [announcer.Wire] that the loop uses.
type Wire interface {
	Probe(port announcer.Port, target netip.Addr, to [6]byte) error
	Echo(port announcer.Port, source, target netip.Addr, to [6]byte) error
	Hello(port announcer.Port, payload []byte, to [6]byte) error
	Announce(port announcer.Port, addr netip.Addr, asReply bool) error
	Answer(port announcer.Port, addr, asker netip.Addr, to [6]byte) error
	Confirm(link int, addr netip.Addr)
	Listen(link int, addr netip.Addr, on bool) error
	Overhear(on bool) error
	WakeAfter(time.Duration)
	Readable() <-chan struct{}
	Receive(each func(ether.Packet))
	Dropped() int
}

// receive passes every waiting packet to the machine.
func (l *Loop) receive() {
	now, heard := time.Now(), false
	l.opts.Wire.Receive(func(p ether.Packet) {
		heard = true
		// A second link on the same LAN hears, and may answer, what this node sends.
		if !l.links.ownMACs[p.MAC] {
			l.Election.Receive(now, p)
		}
	})
	if heard && l.opts.Wire.Dropped() > 0 {
		l.metrics.overflows.Inc()
		for _, link := range l.links.Usable {
			l.Election.Dropped(link.Index)
		}
	}
}

// send carries out an action of the machine that concerns the wire.
func (l *Loop) send(a election.Action) {
	wire, port := l.opts.Wire, l.links.ports[a.Link]
	var err error
	switch a.Kind {
	case election.Probe:
		l.metrics.probes.Inc()
		err = wire.Probe(port, a.Addr, a.MAC)
	case election.Echo:
		l.metrics.echoes.Inc()
		err = wire.Echo(port, a.Source, a.Addr, a.MAC)
	case election.Hello:
		err = wire.Hello(port, a.Payload, a.MAC)
	case election.Announce:
		if l.HeldOn(a.Addr) != "" { // The address's Hold may have failed in this very turn.
			err = wire.Announce(port, a.Addr, a.AsReply)
			l.metrics.announced(a, err)
		}
	case election.Answer:
		if l.HeldOn(a.Addr) != "" {
			err = wire.Answer(port, a.Addr, a.Source, a.MAC)
		}
	case election.Confirm:
		wire.Confirm(a.Link, a.Addr)
	case election.Listen, election.Unlisten:
		err = wire.Listen(a.Link, a.Addr, a.Kind == election.Listen)
	}
	if err == nil {
		return
	}
	l.opts.Log.Debug("could not use the wire", zap.Stringer("address", a.Addr), zap.Error(err))
	// A probe that the kernel refused makes silence on the link meaningless. One that could not be
	// built does not: a link without IPv6 must not hold up IPv4.
	if (a.Kind == election.Probe || a.Kind == election.Echo) && errors.As(err, new(syscall.Errno)) {
		l.Election.Dropped(a.Link)
	}
}

// announceNewMACs announces the held addresses whose link has changed its MAC.
func (l *Loop) announceNewMACs() {
	for addr, v := range l.vips {
		if port, held := l.links.ports[v.link]; held && port.MAC != v.mac {
			v.mac = port.MAC
			l.Election.Reannounce(time.Now(), addr)
		}
	}
}
