package bgp

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/osrg/gobgp/v4/api"
	"golang.org/x/sys/unix"

	"purelb/crds/bgpv1"
	"purelb/internal/base"
)

// The limits on the lists in a status.
const (
	maxListed   = 500
	maxReceived = 100
)

// routeReport is the part of the status that is costly to work out.
type routeReport struct {
	imports *bgpv1.ImportStatus
	rib     *bgpv1.RIBStatus
	exports *bgpv1.ExportStatus
	// sent counts prefixes by GoBGP's name for the peer.
	sent     map[string]int64
	hasIPv6  bool
	problems []string
}

func (l *loop) readRoutes(peers map[string]*api.Peer, up []string) routeReport {
	r := routeReport{sent: map[string]int64{}, imports: l.importStatus()}
	advertisedTo := map[netip.Prefix][]string{}
	for _, key := range up {
		for _, p := range l.engine.sentTo(key, peers[key]) {
			r.sent[key]++
			advertisedTo[p] = append(advertisedTo[p], key)
		}
	}
	local, learned := slices.SortedFunc(maps.Keys(l.table.sent), netip.Prefix.Compare), l.engine.learned()
	r.hasIPv6 = len(local) > 0 && local[len(local)-1].Addr().Is6()
	r.rib = &bgpv1.RIBStatus{LocalRouteCount: len(local), ReceivedRouteCount: len(learned), Truncated: len(learned) > maxReceived}
	for _, p := range local {
		route := bgpv1.Route{Prefix: p.String(), NextHop: "0.0.0.0", AdvertisedTo: advertisedTo[p]}
		if p.Addr().Is6() {
			route.NextHop = "::"
		}
		for o := range l.table.wanted[p] {
			route.Communities = append(route.Communities, o.Communities...)
		}
		slices.Sort(route.Communities)
		route.Communities = slices.Compact(route.Communities)
		r.rib.LocalRoutes = append(r.rib.LocalRoutes, route)
	}
	for _, route := range learned[:min(len(learned), maxReceived)] {
		best := route.paths[0]
		r.rib.ReceivedRoutes = append(r.rib.ReceivedRoutes, bgpv1.Route{Prefix: route.prefix.String(), NextHop: best.nextHop.String(), FromPeer: best.peer.WithZone("").String(), Communities: best.communities})
	}
	r.exports = l.exportStatus()
	if r.exports != nil && r.exports.TotalExported < len(l.exporter.results) {
		first := r.exports.ExportedRoutes[0]
		r.problems = append(r.problems, fmt.Sprintf("%d learned routes are not in the kernel, such as %s: %s", len(l.exporter.results)-r.exports.TotalExported, first.Prefix, first.Reason))
	}
	return r
}

func (l *loop) importStatus() *bgpv1.ImportStatus {
	status := &bgpv1.ImportStatus{Enabled: l.config.ImportRemote || len(l.config.Import) > 0, Interfaces: slices.Clone(l.imports.interfaces)}
	all := map[netip.Prefix]bgpv1.ImportedAddress{}
	for p, name := range l.imports.foreign {
		all[p] = bgpv1.ImportedAddress{Interface: name, InRIB: l.table.sent[p.Masked()] != nil}
	}
	for addr, a := range l.own {
		if !l.imports.ours[a.Interface] {
			continue
		}
		missing := slices.ContainsFunc(a.Routes, func(r Route) bool { return l.table.sent[r.Prefix] == nil })
		all[netip.PrefixFrom(addr, a.Bits)] = bgpv1.ImportedAddress{Interface: a.Interface, InRIB: !missing}
		if !slices.ContainsFunc(status.Interfaces, func(i bgpv1.InterfaceStatus) bool { return i.Name == a.Interface }) {
			status.Interfaces = append(status.Interfaces, interfaceStatus(a.Interface, l.links.Named(a.Interface)))
		}
	}
	status.TotalImported, status.Truncated = len(all), len(all) > maxListed
	for _, p := range slices.SortedFunc(maps.Keys(all), netip.Prefix.Compare)[:min(len(all), maxListed)] {
		a := all[p]
		a.Address = p.String()
		status.ImportedAddresses = append(status.ImportedAddresses, a)
	}
	return status
}

var tableNames = map[int]string{unix.RT_TABLE_MAIN: "main", unix.RT_TABLE_DEFAULT: "default", unix.RT_TABLE_LOCAL: "local"}

func (l *loop) exportStatus() *bgpv1.ExportStatus {
	c := l.config.Export
	if c == nil {
		return nil
	}
	status := &bgpv1.ExportStatus{Enabled: true, Protocol: int32(c.Protocol), Truncated: len(l.exporter.results) > maxListed}
	for _, rule := range c.Rules {
		status.Rules = append(status.Rules, bgpv1.ExportRuleStatus{Name: rule.Name, Metric: int64(rule.Metric), TableID: int32(rule.Table)})
	}
	failed := base.Filter(l.exporter.results, func(w wantedRoute) bool { return w.problem != "" })
	installed := base.Filter(l.exporter.results, func(w wantedRoute) bool { return w.problem == "" })
	status.TotalExported = len(installed)
	for _, w := range append(failed, installed...)[:min(len(l.exporter.results), maxListed)] {
		table := cmp.Or(tableNames[w.Table], strconv.Itoa(w.Table))
		status.ExportedRoutes = append(status.ExportedRoutes, bgpv1.ExportedRoute{Prefix: w.Prefix.String(), Table: table, Metric: int64(w.Metric), Installed: w.problem == "", Reason: w.problem})
	}
	return status
}
