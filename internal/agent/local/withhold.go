//go:build linux

package local

import (
	"net/netip"
	"time"

	"purelb/election"
)

// Withhold keeps this node from holding an address, whatever the sources say, as when its DHCP lease has ended.
// With false it lets the node hold the address again.
func (l *Loop) Withhold(addr netip.Addr, withhold bool) {
	if l.withheld[addr] == withhold {
		return
	}
	v := l.vips[addr]
	if !withhold {
		delete(l.withheld, addr)
		if v != nil {
			l.Election.SetVIP(time.Now(), v.spec)
		}
	} else {
		l.withheld[addr] = true
		if v != nil && v.link != 0 {
			l.release(addr, v.link, election.Removed)
		}
		l.Election.RemoveVIP(time.Now(), addr)
	}
	l.Wake.Notify()
}
