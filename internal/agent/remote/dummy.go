//go:build linux

package remote

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/internal/model"
	"purelb/internal/placement"
)

const (
	// retryAfter is the wait after the kernel has refused the interface or an address.
	retryAfter = 2 * time.Second
	// rereadAfter is only a safety net, since the kernel tells us of each change that matters to the link.
	rereadAfter = 2 * time.Minute
)

// Kernel is the part of [announcer.Host] that the loop uses.
type Kernel interface {
	announcer.Kernel
	EnsureDummy(name string) (int, error)
	RemoveDummy(name string) (bool, error)
}

// dummyLink is the interface that has the remote addresses.
type dummyLink struct {
	// name is empty until it is known. index is 0 until the link exists, and missing says why it is not usable.
	name    string
	index   int
	missing error
	options model.AddressOptions
	// former names the links that are still to be deleted.
	former []string
	// logged keeps a lasting failure to one log line.
	logged string
	// restored counts the addresses put back since the last log line about that.
	restored int
}

// useDummy applies the node's settings. Addresses move to a new link by being added there first.
func (l *Loop) useDummy(name string, options model.AddressOptions) {
	old := l.dummy.name
	l.dummy.name, l.dummy.options, l.saves.Unsaved = name, options, true
	l.keeper.SetOptions(placement.KernelOptions(options), placement.KernelOptions(options))
	if name == old {
		return
	}
	l.ensureDummy()
	for addr, r := range l.held {
		l.set(addr, r)
	}
	if old != "" {
		l.dummy.former = append(l.dummy.former, old)
		l.deleteFormerLinks()
	}
}

// deleteFormerLinks deletes the links that the settings named before. If that fails, repair tries again.
func (l *Loop) deleteFormerLinks() {
	l.dummy.former = slices.DeleteFunc(l.dummy.former, func(name string) bool {
		if name == l.dummy.name {
			return true
		}
		_, err := l.opts.Kernel.RemoveDummy(name)
		l.logFailure(err)
		return err == nil
	})
}

func (l *Loop) ensureDummy() {
	d := &l.dummy
	index, err := l.opts.Kernel.EnsureDummy(d.name)
	d.index, d.missing = cmp.Or(index, d.index), err
	l.keeper.Follow(d.index)
	if err != nil {
		l.logFailure(err)
		l.keeper.ReadBy(time.Now().Add(retryAfter))
	}
}

// logFailure logs err, unless it is nil or the same as the last.
func (l *Loop) logFailure(err error) {
	if err != nil && err.Error() != l.dummy.logged {
		l.dummy.logged = err.Error()
		l.opts.Log.Error("cannot keep the remote addresses on their interface", zap.String("interface", l.dummy.name), zap.Error(err))
	}
}

// put has a held address kept on the link. If that fails, repair tries again.
func (l *Loop) put(addr netip.Addr) {
	err := l.dummy.missing
	if err == nil {
		err = l.keeper.Keep(l.dummy.index, netip.PrefixFrom(addr, l.held[addr].Bits))
	}
	if err != nil {
		l.refused(addr, err)
		l.keeper.ReadBy(time.Now().Add(retryAfter))
	}
}

func (l *Loop) refused(addr netip.Addr, err error) {
	l.logFailure(cmp.Or(errors.Unwrap(err), err)) // The cause alone, which is the same for every address.
	l.opts.Reporter.Refused(addr, l.dummy.name, err)
}

// addressChanged hears what the keeper does by itself.
func (l *Loop) addressChanged(c announcer.Change) {
	l.opts.AddressChanged(c)
	switch c.Kind {
	case announcer.Added:
		l.saves.Unsaved = true
	case announcer.Restored:
		l.dummy.restored++
	case announcer.Lost:
		l.saves.Unsaved = true
		l.keeper.ReadSoon()
	case announcer.RenewFailed:
		l.refused(c.Addr, c.Err)
	case announcer.RemoveFailed:
		l.logFailure(c.Err)
	}
}

// repair reads the kernel, and makes the link match what is held.
func (l *Loop) repair() {
	d := &l.dummy
	if d.name != "" {
		l.ensureDummy()
	}
	links, err := l.keeper.ReadLinks(rereadAfter)
	l.deleteFormerLinks()
	link := links.Named(d.name)
	if link == nil {
		l.logFailure(err)
		if d.name != "" {
			l.keeper.ReadBy(time.Now().Add(retryAfter))
		}
		return
	}
	l.keeper.Repair(links)
	for addr, r := range l.held {
		if !r.RouteOnly {
			l.put(addr)
		}
	}
	if d.restored > 0 {
		l.opts.Log.Warn("put back remote addresses that something had removed", zap.String("interface", d.name), zap.Int("addresses", d.restored))
		d.restored = 0
	}
	for _, x := range link.Addresses {
		if l.startup == nil && !l.keeper.Keeps(d.index, x.Prefix.Addr()) && l.held[x.Prefix.Addr()] == nil {
			l.keeper.Release(d.index, x.Prefix.Addr())
		}
	}
}
