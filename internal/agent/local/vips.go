//go:build linux

package local

import (
	"errors"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/election"
)

// vip is a local address that the election knows.
type vip struct {
	// users name what has the address, for the log.
	users []string
	// link is where this node holds the address, or 0. mac is what the neighbours were told.
	link int
	mac  [6]byte
	// failure is the last error logged for the address.
	failure string
	// unconfirmed is set for an address from the last agent that no source has named yet.
	unconfirmed bool
	// controlPlane is set while this node is a candidate for the address as the API server's.
	controlPlane bool
}

// SetVIP adds or changes an address. users name what has it, such as its Services.
func (l *Loop) SetVIP(spec election.VIP, users []string) {
	v := l.vips[spec.Addr]
	if v == nil {
		v = &vip{}
		l.vips[spec.Addr] = v
	}
	v.users, v.unconfirmed = users, false
	switch _, withheld := l.withheld[spec.Addr]; {
	case v.controlPlane:
	case withheld:
		l.withheld[spec.Addr] = spec
	default:
		l.Election.SetVIP(time.Now(), spec)
	}
}

// ConfirmVIP says that an address is still wanted, while its source cannot yet tell which nodes
// should hold it. The election keeps what it was last told, if anything.
func (l *Loop) ConfirmVIP(addr netip.Addr, users []string) {
	if v := l.vips[addr]; v != nil {
		v.users, v.unconfirmed = users, false
	}
}

// RemoveVIP forgets an address, and releases it if this node holds it.
func (l *Loop) RemoveVIP(addr netip.Addr) {
	if v := l.vips[addr]; v != nil && v.controlPlane {
		v.users = nil
		return
	}
	l.withdraw(addr)
	delete(l.vips, addr)
}

// withdraw takes an address off this node at once, and out of the election.
func (l *Loop) withdraw(addr netip.Addr) {
	if v := l.vips[addr]; v != nil {
		l.release(addr, v.link, election.Removed)
	}
	l.Election.RemoveVIP(time.Now(), addr)
}

// Withhold keeps this node from holding an address, whatever the sources say, as when its DHCP lease has ended.
// With false it lets the node hold the address again.
func (l *Loop) Withhold(addr netip.Addr, withhold bool) {
	spec, withheld := l.withheld[addr]
	if withheld == withhold {
		return
	}
	l.Wake.Notify()
	if withhold {
		l.withheld[addr] = l.Election.VIP(addr)
		l.withdraw(addr)
		return
	}
	delete(l.withheld, addr)
	if l.vips[addr] != nil {
		l.Election.SetVIP(time.Now(), spec)
	}
}

// HeldOn names the interface on which this node holds an address. It is empty if the node does not.
func (l *Loop) HeldOn(addr netip.Addr) string {
	if v := l.vips[addr]; v != nil {
		return l.links.names[v.link]
	}
	return ""
}

// hostPrefix is the form of every local address: one with the subnet's mask could become the link's primary address.
func hostPrefix(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func (l *Loop) prepareHolds(actions []election.Action) {
	var addrs []netip.Addr
	for _, action := range actions {
		if action.Kind != election.Hold {
			continue
		}
		if _, there := l.keeper.Lookup(action.Link, action.Addr); !there {
			addrs = append(addrs, action.Addr)
		}
	}
	if len(addrs) > 0 && l.opts.BeforeHolding != nil {
		l.opts.BeforeHolding(l.settings.Local.Valid, addrs...)
	}
}

func (l *Loop) hold(action election.Action) {
	if err := l.keeper.Keep(action.Link, hostPrefix(action.Addr)); err != nil {
		l.holdFailed(action.Addr, action.Link, err)
		return
	}
	v := l.vips[action.Addr]
	v.link, v.mac, v.failure = action.Link, l.links.ports[action.Link].MAC, ""
	l.metrics.wins.Inc()
	fields := append(l.describe(action.Addr, action.Link), zap.String("cause", string(action.Reason)))
	if action.From == "" {
		l.opts.Log.Info("announcing an address", fields...)
	} else {
		l.metrics.moves.WithLabelValues(string(action.Reason)).Inc()
		l.metrics.moveSeconds.Observe(action.Took.Seconds())
		l.opts.Log.Info("address moved", append(fields,
			zap.String("from", action.From), zap.String("to", l.opts.Node), zap.Duration("took", action.Took.Round(time.Millisecond)))...)
	}
	l.emit(Event{Kind: Claimed, Action: action})
}

// release does nothing unless this node holds the address on that link.
func (l *Loop) release(addr netip.Addr, link int, reason election.Reason) {
	if !l.keeper.Keeps(link, addr) {
		return
	}
	l.keeper.Release(link, addr)
	l.opts.Log.Info("released an address", append(l.describe(addr, link), zap.String("cause", string(reason)))...)
	if reason != election.Removed {
		l.metrics.losses.Inc()
	}
	l.notHeld(addr)
}

func (l *Loop) notHeld(addr netip.Addr) {
	l.vips[addr].link, l.saves.Unsaved = 0, true
	l.emit(Event{Kind: Released, Action: election.Action{Addr: addr}})
}

// holdFailed gives an address back to the election, which tries again later.
func (l *Loop) holdFailed(addr netip.Addr, link int, err error) {
	l.notHeld(addr)
	l.Election.HoldFailed(time.Now(), addr)
	if errors.Is(err, announcer.ErrLapsed) {
		l.opts.Log.Warn("an address's lifetime ended before it could be renewed", l.describe(addr, link)...)
		l.metrics.losses.Inc()
		return
	}
	if v := l.vips[addr]; v.failure != err.Error() {
		v.failure = err.Error()
		l.opts.Log.Error("cannot announce an address", append(l.describe(addr, link), zap.Error(err))...)
	}
	l.emit(Event{Kind: HoldFailed, Action: election.Action{Addr: addr, Link: link}, Err: err})
}

// addressChanged handles each change that the keeper reports, such as a repair.
func (l *Loop) addressChanged(c announcer.Change) {
	l.opts.AddressChanged(c)
	switch c.Kind {
	case announcer.Restored:
		l.opts.Log.Warn("something removed an address; putting it back", append(l.describe(c.Addr, c.Link),
			zap.String("hint", "systemd-networkd and NetworkManager do this when they restart; for networkd set KeepConfiguration=yes"))...)
		l.Election.Reannounce(time.Now(), c.Addr)
	case announcer.Reordered:
		l.Election.Reannounce(time.Now(), c.Addr)
	case announcer.Removed:
		l.saves.Unsaved = true
	case announcer.Lost:
		l.holdFailed(c.Addr, c.Link, c.Err)
	case announcer.RenewFailed, announcer.RemoveFailed:
		l.opts.Log.Error("the kernel refused to change an address; trying again", append(l.describe(c.Addr, c.Link), zap.Error(c.Err))...)
		l.emit(Event{Kind: UpkeepFailed, Action: election.Action{Addr: c.Addr, Link: c.Link}, Err: c.Err})
	}
}

func (l *Loop) describe(addr netip.Addr, link int) []zap.Field {
	var users []string
	if v := l.vips[addr]; v != nil {
		users = v.users
	}
	return []zap.Field{zap.Stringer("address", addr), zap.String("interface", l.links.names[link]), zap.Strings("services", users)}
}
