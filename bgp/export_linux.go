package bgp

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"purelb/internal/base"
)

// adoptTime is how long the kernel routes of an earlier process are kept for
// the sessions to come back and confirm them.
const adoptTime = 30 * time.Second

// export installs the learned routes in the kernel, a dampening interval after
// a change. It reports whether the outcome has changed.
func (l *loop) export(now time.Time, changed bool) bool {
	x, c := l.exporter, l.config.Export
	if c == nil {
		had := len(x.owned) > 0 || len(x.results) > 0
		x.sync(nil, false)
		return had
	}
	if x.adoptUntil.IsZero() {
		x.adoptUntil = now.Add(adoptTime)
	}
	if (changed || x.failed) && x.due.IsZero() {
		x.due = now.Add(c.Dampening)
	}
	if x.due.IsZero() {
		return false
	}
	if now.Before(x.due) {
		l.runAgainBy(x.due)
		return false
	}
	x.due = time.Time{}
	before := x.results
	x.sync(l.wantedInKernel(c), now.Before(x.adoptUntil))
	return !reflect.DeepEqual(before, x.results)
}

// wantedRoute is a kernel route, and why it cannot be installed, if so.
type wantedRoute struct {
	KernelRoute
	problem string
}

func (l *loop) wantedInKernel(c *Export) (wanted []wantedRoute) {
	seen := map[slot]bool{}
	egresses := map[netip.Addr]egress{}
	reach := func(a netip.Addr) egress {
		if _, ok := egresses[a]; !ok {
			egresses[a] = routeTo(a)
		}
		return egresses[a]
	}
	for _, route := range l.engine.learned() {
		if !l.config.Multipath {
			route.paths = route.paths[:1]
		}
		for _, rule := range c.Rules {
			w := wantedRoute{KernelRoute: KernelRoute{Prefix: route.prefix, Table: rule.Table, Metric: rule.Metric, Protocol: c.Protocol}}
			if seen[w.slot()] || !selects(rule, route.paths[0]) {
				continue
			}
			seen[w.slot()] = true
			for _, p := range route.paths {
				if hop, ok := kernelHop(p, rule.ValidateNextHop, reach); !ok {
					w.problem = fmt.Sprintf("next hop %s is unreachable", p.nextHop)
				} else if !slices.Contains(w.Hops, hop) {
					w.Hops = append(w.Hops, hop)
				}
			}
			if len(w.Hops) > 0 {
				w.problem = ""
			}
			base.Sort(w.Hops, compareHops)
			wanted = append(wanted, w)
		}
	}
	return wanted
}

func compareHops(a, b KernelHop) int {
	return cmp.Or(a.Gateway.Compare(b.Gateway), cmp.Compare(a.Link, b.Link))
}

func selects(rule ExportRule, p learnedPath) bool {
	return len(rule.Communities) == 0 || slices.ContainsFunc(p.communities, func(c string) bool { return slices.Contains(rule.Communities, c) })
}

// kernelHop turns a BGP next hop into a neighbour on a link. Without
// validation, one that the node has no route to is taken to be on the peer's link.
func kernelHop(p learnedPath, validate bool, reach func(netip.Addr) egress) (KernelHop, bool) {
	if p.nextHop.Is6() && p.nextHop.IsLinkLocalUnicast() {
		link := reach(p.peer).link
		return KernelHop{Gateway: p.nextHop, Link: link}, link != 0
	}
	if w := reach(p.nextHop); w.link != 0 {
		return KernelHop{Gateway: cmp.Or(w.gateway, p.nextHop), Link: w.link}, true
	}
	link := reach(p.peer).link
	return KernelHop{Gateway: p.nextHop, Link: link, OnLink: true}, !validate && link != 0
}
