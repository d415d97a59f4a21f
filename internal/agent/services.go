//go:build linux

package agent

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// serviceView is the set of local addresses that Services ask for.
type serviceView struct {
	// queue holds the Services that have changed. review holds those that a
	// change elsewhere may affect; they wait for the others.
	queue, review keyQueue
	// addrs has an entry for every Service with an address of ours, listing the local ones.
	addrs map[string][]netip.Addr
	vips  map[netip.Addr]*vip
}

// vip is one local address.
type vip struct {
	// sharers are the keys of its Services, in order. The slice is replaced,
	// never changed. It is empty for an address that we only recall.
	sharers []string
	placement
	// owner is the node whose own address this is, if any. No node then holds it.
	owner string
	// failed is set if this node has tried to add the address, and could not.
	failed bool
	// dark is why nobody could hold the address at the last survey.
	dark string
	// warnings are those given, by reason.
	warnings map[string]warning
}

func (s *serviceView) sharers(addr netip.Addr) []string {
	if v := s.vips[addr]; v != nil {
		return v.sharers
	}
	return nil
}

func (s *serviceView) next() time.Time {
	if len(s.queue.order)+len(s.review.order) == 0 {
		return time.Time{}
	}
	return time.Now()
}

func (a *agent) placeAll() {
	for key := range a.services.addrs {
		a.services.review.add(key)
	}
}

// placeServices works on the queues for a while, and reports whether it emptied them.
func (a *agent) placeServices(now time.Time) bool {
	for _, q := range []*keyQueue{&a.services.queue, &a.services.review} {
		for key, ok := q.take(); ok; key, ok = q.take() {
			a.placeService(now, key)
			if time.Since(now) > turnBudget {
				return a.services.next().IsZero()
			}
		}
	}
	return true
}

func (a *agent) placeService(now time.Time, key string) {
	s, svc := &a.services, a.Cluster.Services().Get(key)
	var announced, local []netip.Addr
	if svc != nil {
		announced = a.announced(key, svc)
	}
	for _, addr := range announced {
		if place := a.cfg.Placement(svc, addr); len(place.Local) > 0 && (!place.BySubnet || a.inSomeSubnet(addr)) {
			local = append(local, addr)
		}
	}
	before := s.addrs[key]
	if s.addrs[key] = local; len(announced) == 0 {
		delete(s.addrs, key)
		a.metrics.winnerChanges.DeleteLabelValues(key)
	}
	for _, addr := range before {
		if v := s.vips[addr]; !slices.Contains(local, addr) {
			v.sharers = slices.DeleteFunc(slices.Clone(v.sharers), func(k string) bool { return k == key })
			a.placeVIP(now, addr)
		}
	}
	for _, addr := range local {
		if !slices.Contains(before, addr) {
			a.join(now, addr, key, svc)
		}
		a.placeVIP(now, addr)
	}
	if svc != nil {
		a.annotations.check(key, svc)
	}
}

// announced returns the addresses of a Service that are ours to announce. One
// that is already up stays up if someone wipes the marks that say so, as
// "kubectl replace" does: the controller puts them back.
func (a *agent) announced(key string, svc *corev1.Service) []netip.Addr {
	if marks.Marked(svc) || !a.cfg.Claims(svc) {
		return a.cfg.Announced(svc)
	}
	return slices.DeleteFunc(marks.StatusAddresses(svc), func(addr netip.Addr) bool {
		recalled := !a.synced && a.services.vips[addr] != nil
		return !recalled && !slices.Contains(a.services.addrs[key], addr)
	})
}

// join makes a Service one of an address's sharers.
func (a *agent) join(now time.Time, addr netip.Addr, key string, svc *corev1.Service) {
	v := a.services.vips[addr]
	if v == nil {
		v = &vip{}
		a.services.vips[addr] = v
	}
	v.sharers = slices.Sorted(slices.Values(append(slices.Clone(v.sharers), key)))
	v.warnings = nil // The newcomer has not heard them.
	if h := a.holdings.byAddr[addr]; h == nil && !a.synced {
		a.adoptByAnnotation(now, addr, svc)
	} else if h != nil && len(v.sharers) > 1 && a.synced {
		a.tell([]string{key}, a.announcingEvent(h))
	}
}

// placeVIP tells the machine who should hold an address, given its sharers.
func (a *agent) placeVIP(now time.Time, addr netip.Addr) {
	v := a.services.vips[addr]
	a.reports.doubtAll()
	if !a.synced {
		return // Another sharer may be still to come, and a part of them could bar the holder.
	}
	if len(v.sharers) == 0 {
		delete(a.services.vips, addr)
		a.machine.RemoveVIP(now, addr)
		return
	}
	if v.owner = a.ownerOf(addr); v.owner != "" {
		v.placement = placement{}
		a.machine.RemoveVIP(now, addr)
		return
	}
	if sharers, ok := a.sharersOf(addr, v); ok {
		before := v.fellBack
		v.placement = place(addr, sharers, a.topology(addr))
		if v.fellBack && !before {
			a.metrics.affinityFallbacks.Inc()
		}
		a.machine.SetVIP(now, v.VIP)
	}
	if h := a.holdings.byAddr[addr]; h != nil {
		a.recordHolding(h)
	}
}

// sharersOf returns false while something about them is unknown. More news
// is then on its way, and the machine keeps what it was last told.
func (a *agent) sharersOf(addr netip.Addr, v *vip) ([]sharer, bool) {
	sharers := make([]sharer, len(v.sharers))
	for i, key := range v.sharers {
		svc := a.Cluster.Services().Get(key)
		if svc == nil {
			return nil, false
		}
		sharers[i] = sharer{key: key, Placement: a.cfg.Placement(svc, addr), localPolicy: kube.LocalPolicy(svc), affinity: wantsAffinity(svc)}
		if slices.ContainsFunc(marks.Holders(svc), func(h marks.Holder) bool { return h.Addr == addr }) {
			sharers[i].SkipDAD = false // It is new to us alone, so ask before claiming it.
		}
		if needsEndpoints(a.cfg, svc) {
			a.inbox.wantEndpoints()
			if !a.Cluster.Endpoints().Synced() {
				return nil, false
			}
			sharers[i].endpoints = a.Cluster.Endpoints().Of(key)
		}
	}
	return sharers, true
}

func (a *agent) inSomeSubnet(addr netip.Addr) bool {
	for _, l := range a.kernel.usable {
		if l.contains(addr) {
			return true
		}
	}
	for _, l := range a.peers.leases {
		if inSubnet(l.Lease, addr) {
			return true
		}
	}
	return false
}

func (a *agent) topology(addr netip.Addr) topology {
	t := topology{self: a.Node, labels: a.peers.labels, inSomeSubnet: a.inSomeSubnet(addr)}
	t.subnetsOf = func(node string) []election.Presence {
		if node == a.Node {
			return presences(a.machine.Lease()) // The API server's copy may lag.
		}
		return presences(a.peers.leases[node].Lease)
	}
	for _, l := range a.kernel.told {
		if u := a.kernel.usable[l.Index]; u != nil && len(u.own) > 0 {
			t.links = append(t.links, ownLink{index: l.Index, name: l.Name, chosen: u.chosen, contains: u.contains(addr)})
		}
	}
	return t
}

// adoptByAnnotation takes over an address that PureLB, or an agent whose
// records are lost, left on the interface that the Service names. It is for
// start-up only: on a Service that appears later, the annotation was copied from
// somewhere, and the address is another program's.
func (a *agent) adoptByAnnotation(now time.Time, addr netip.Addr, svc *corev1.Service) {
	for _, holder := range marks.Holders(svc) {
		l := a.kernel.links.Named(holder.Interface)
		if holder.Node != a.Node || holder.Addr != addr || l == nil || !l.Neighbours || a.kernel.own[addr] {
			continue
		}
		if a.host.Adopt(l.Index, addr) {
			a.adopt(now, addr, l)
			a.kernel.hint()
			return
		}
	}
}
