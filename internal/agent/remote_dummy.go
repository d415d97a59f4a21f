//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/announcer"
	"purelb/internal/kube"
	"purelb/internal/model"
)

const (
	// dummyRetry is the wait after the kernel has refused something.
	dummyRetry = 2 * time.Second
	// dummyReread is only a safety net, since the kernel tells us of each change that matters to the link.
	dummyReread = 2 * time.Minute
)

// dummyLink is the interface that has the remote addresses.
type dummyLink struct {
	// name is empty until it is known, and index is 0 until the link exists.
	name    string
	index   int
	options model.AddressOptions
	// renewals also holds the addresses to try again.
	renewals schedule
	// failure keeps a lasting failure to one log line.
	failure string

	readAt, lastRead time.Time
	readTook         time.Duration
}

// hint brings the next read forward, but keeps reading to a small part of our time.
func (d *dummyLink) hint() {
	d.readAt = earliest(d.readAt, d.lastRead.Add(min(max(20*d.readTook, 20*time.Millisecond), 500*time.Millisecond)))
}

// useDummy applies the node's settings. Addresses move to a new link by being
// added there first.
func (r *remote) useDummy(name string, options model.AddressOptions) {
	d := &r.dummy
	old, oldIndex := d.name, d.index
	if name == old && options == d.options {
		return
	}
	d.name, d.options, r.unsaved = name, options, true
	r.ensureDummy()
	for addr, h := range r.held {
		r.set(addr, h)
		if name != old {
			r.dummyFailed(r.host.Remove(oldIndex, addr))
		}
	}
	if name != old && old != "" {
		_, err := r.host.RemoveDummy(old)
		r.dummyFailed(err)
	}
}

func (r *remote) ensureDummy() {
	var err error
	if r.dummy.index, err = r.host.EnsureDummy(r.dummy.name); err != nil {
		r.dummyFailed(err)
		r.dummy.readAt = time.Now().Add(dummyRetry)
	}
	r.host.Follow(r.dummy.index)
}

// dummyFailed logs err, unless it is nil or no news.
func (r *remote) dummyFailed(err error) {
	if err != nil && err.Error() != r.dummy.failure {
		r.dummy.failure = err.Error()
		r.Log.Error("cannot keep the remote addresses on their interface", zap.String("interface", r.dummy.name), zap.Error(err))
	}
}

// putOn adds or renews an address.
func (r *remote) putOn(addr netip.Addr, h *routed) {
	d, o := &r.dummy, r.dummy.options
	_, had := r.host.Lookup(d.index, addr)
	err := errors.New(d.failure)
	if d.index != 0 {
		r.host.Adopt(d.index, addr)
		err = r.host.Put(d.index, netip.PrefixFrom(addr, h.Bits), announcer.Options{
			Valid: o.Valid, Preferred: o.Preferred, NoPrefixRoute: o.NoPrefixRoute, Deprecated: o.Valid > 0 && o.Preferred == 0,
		})
	}
	d.renewals.cancel(addr)
	switch {
	case err != nil:
		d.renewals.set(addr, time.Now().Add(dummyRetry))
		r.dummyFailed(errors.Unwrap(err))
		if r.view != nil {
			r.eachSharer(addr, func(svc corev1.ObjectReference) {
				r.Cluster.Events.Warn(kube.FromAgent, svc, reasonFailed, fmt.Sprintf("Node %s cannot put %s on %s: %v", r.Node, addr, d.name, err))
			})
		}
		return
	case had:
		r.metrics.renewals.Inc()
	default:
		r.metrics.additions.Inc()
	}
	if o.Valid > 0 {
		d.renewals.set(addr, renewalAfter(time.Now(), o.Valid))
	}
}

func (r *remote) takeOff(addr netip.Addr) {
	r.dummy.renewals.cancel(addr)
	if a, ok := r.host.Lookup(r.dummy.index, addr); ok && a.Ours {
		r.dummyFailed(r.host.Remove(r.dummy.index, addr))
		r.metrics.withdrawals.Inc()
	}
}

// tendDummy renews what is due, and makes the link match after any change to the host.
func (r *remote) tendDummy(now time.Time) {
	d := &r.dummy
	if !now.Before(d.readAt) {
		d.readAt = now.Add(dummyReread)
		if d.name != "" {
			r.repair()
		}
	}
	for start := time.Now(); time.Since(start) < turnBudget; { // A withdrawal must not wait for all of them.
		addr, ok := d.renewals.take(now)
		if !ok {
			return
		}
		r.putOn(addr, r.held[addr])
	}
}

func (r *remote) repair() {
	d, start := &r.dummy, time.Now()
	r.ensureDummy()
	links, err := r.host.Read()
	d.lastRead, d.readTook = time.Now(), time.Since(start)
	link := links.Named(d.name)
	if err != nil || link == nil {
		r.dummyFailed(err)
		d.readAt = d.lastRead.Add(dummyRetry)
		return
	}
	restored := 0
	for addr, h := range r.held {
		a, there := r.host.Lookup(d.index, addr)
		// One that we inherited has a lifetime, and no renewal planned yet.
		inherited := d.renewals.byAddr[addr] == nil && (d.options.Valid > 0 || !a.Expires.IsZero())
		if !h.RouteOnly && (!there || a.Prefix.Bits() != h.Bits || inherited) {
			r.putOn(addr, h)
			if _, back := r.host.Lookup(d.index, addr); back && !there {
				restored++
			}
		}
	}
	if restored > 0 {
		r.metrics.restored.Add(float64(restored))
		r.Log.Warn("put back remote addresses that something had removed", zap.String("interface", d.name), zap.Int("addresses", restored))
	}
	for _, a := range link.Addresses {
		if h := r.held[a.Prefix.Addr()]; r.synced && (h == nil || h.RouteOnly) && !r.undecided[a.Prefix.Addr()] {
			r.takeOff(a.Prefix.Addr())
		}
	}
}

// renewAll gives the next agent a whole lifetime in which to adopt the addresses.
// Permanent ones get one too: if no agent comes, a routing daemon on the node
// would advertise them for ever. Call it after the last save, as it changes the options.
func (r *remote) renewAll() {
	if o := &r.dummy.options; o.Valid == 0 {
		o.Valid = model.DefaultAgent().Local.Valid
		o.Preferred = o.Valid
	}
	for addr, h := range r.held {
		if !h.RouteOnly {
			r.putOn(addr, h)
		}
	}
}
