package bgp

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"purelb/internal/base"

	"github.com/vishvananda/netlink"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// KernelRoute is a learned route that we have put in the kernel. The protocol
// number does not prove that a route is ours, since FRR uses the same one. So a
// route is changed or removed only if it equals our record in every field.
type KernelRoute struct {
	Prefix   netip.Prefix `json:"Prefix"`
	Table    int          `json:"Table"`
	Metric   uint32       `json:"Metric"`
	Protocol int          `json:"Protocol"`
	Hops     []KernelHop  `json:"Hops"`
}

// KernelHop is a next hop of a KernelRoute.
type KernelHop struct {
	Gateway netip.Addr `json:"Gateway"`
	Link    int        `json:"Link"`
	OnLink  bool       `json:"OnLink"`
}

// slot is the place of a route, of which the kernel normally has one.
type slot struct {
	prefix netip.Prefix
	table  int
	metric uint32
}

func (r KernelRoute) slot() slot { return slot{r.Prefix, r.Table, r.Metric} }

// RemoveKernelRoutes removes those of the routes that are still as recorded.
func RemoveKernelRoutes(routes []KernelRoute) error {
	x := newExporter(Options{Exported: routes, Log: zap.NewNop(), Remember: func([]KernelRoute) {}})
	x.sync(nil, false)
	if len(x.owned) > 0 {
		return fmt.Errorf("could not remove %d exported routes", len(x.owned))
	}
	return nil
}

// routeTables is the part of a netlink handle that the exporter uses.
type routeTables interface {
	RouteAdd(*netlink.Route) error
	RouteReplace(*netlink.Route) error
	RouteDel(*netlink.Route) error
	RouteListFilteredIter(family int, filter *netlink.Route, mask uint64, each func(netlink.Route) bool) error
}

// exporter keeps the kernel's routes in step with the wanted ones.
type exporter struct {
	kernel   routeTables
	log      *zap.Logger
	remember func([]KernelRoute)
	// owned is our record. It can have two versions of a route, of which the kernel has one.
	owned []KernelRoute
	// inherited holds the slots of an earlier process that no peer has confirmed yet.
	inherited       map[slot]bool
	adoptUntil, due time.Time
	// results are the wanted routes, as the last sync left them.
	results []wantedRoute
	// asked is what the last sync was given, and listed is when the kernel's routes were last listed.
	asked  []wantedRoute
	listed time.Time
	// failed is set if the last sync could not list the routes, or remove one.
	failed bool
}

func newExporter(o Options) *exporter {
	x := &exporter{kernel: &netlink.Handle{}, log: o.Log, remember: o.Remember, owned: o.Exported, inherited: map[slot]bool{}}
	for _, r := range o.Exported {
		x.inherited[r.slot()] = true
	}
	return x
}

func (x *exporter) sync(wanted []wantedRoute, keepInherited bool) {
	if x.upToDate(wanted) {
		return
	}
	x.asked, x.results, x.listed, x.failed = slices.Clone(wanted), wanted, time.Now(), false
	if len(wanted) == 0 && len(x.owned) == 0 {
		return
	}
	have, foreign, err := x.present(wanted)
	if err != nil {
		x.log.Warn("cannot list the kernel's routes", zap.Error(err))
		x.failed = true
		for i := range wanted {
			wanted[i].problem = err.Error()
		}
		return
	}
	keep := map[slot]bool{}
	var changes []*wantedRoute
	intended := slices.Collect(maps.Values(have))
	for i, w := range wanted {
		delete(x.inherited, w.slot())
		keep[w.slot()] = w.problem == ""
		switch {
		case w.problem != "" || reflect.DeepEqual(have[w.slot()], w.KernelRoute):
		case foreign[w.slot()]:
			// A replacement might overwrite the other program's route, and our record would claim one that equals ours.
			wanted[i].problem, keep[w.slot()] = slotTaken, false
		default:
			changes, intended = append(changes, &wanted[i]), append(intended, w.KernelRoute)
		}
	}
	if len(changes) > 0 {
		x.remember(intended)
	}
	for _, w := range changes {
		w.problem = x.install(w.KernelRoute, have)
		if w.problem == "" {
			have[w.slot()] = w.KernelRoute
		}
	}
	for at, r := range have {
		if keep[at] || keepInherited && x.inherited[at] {
			continue
		}
		if err := x.kernel.RouteDel(r.netlink()); err != nil && !errors.Is(err, unix.ESRCH) {
			x.log.Warn("cannot remove an exported route", zap.Stringer("prefix", r.Prefix), zap.Error(err))
			x.failed = true
		} else {
			delete(have, at)
		}
	}
	changed := len(changes) > 0 || len(have) != len(x.owned)
	x.owned = slices.Collect(maps.Values(have))
	if changed {
		x.remember(x.owned)
	}
}

// upToDate reports whether the last sync still holds. It spares the listing, which costs seconds on a node with a
// million routes: adding a route that is there fails, and adding one that something removed repairs it.
func (x *exporter) upToDate(wanted []wantedRoute) bool {
	if x.failed || !reflect.DeepEqual(wanted, x.asked) {
		return false
	}
	installed := 0
	for i, w := range x.results {
		if w.problem == "" {
			installed++
			if err := x.kernel.RouteAdd(w.netlink()); err != nil && !errors.Is(err, unix.EEXIST) {
				return false
			}
		} else if wanted[i].problem == "" && time.Since(x.listed) >= resyncInterval {
			return false // The kernel may take the route by now.
		}
	}
	return installed == len(x.owned)
}

const slotTaken = "another program has a route with this prefix and metric in the table: give the rule another metric"

// install returns why the route could not be installed, if so.
func (x *exporter) install(r KernelRoute, ours map[slot]KernelRoute) string {
	put := x.kernel.RouteAdd
	if _, ok := ours[r.slot()]; ok {
		put = x.kernel.RouteReplace
	}
	if err := put(r.netlink()); errors.Is(err, unix.EEXIST) {
		return slotTaken
	} else if err != nil {
		return "the kernel refused the route: " + err.Error()
	}
	return ""
}

// present returns the recorded routes that the kernel still has, and the
// wanted slots in which it has another program's. It keeps no other route in memory.
func (x *exporter) present(wanted []wantedRoute) (have map[slot]KernelRoute, foreign map[slot]bool, err error) {
	have, foreign = map[slot]KernelRoute{}, map[slot]bool{}
	for _, w := range wanted {
		foreign[w.slot()] = false
	}
	recorded := map[slot][]KernelRoute{}
	for _, r := range x.owned {
		recorded[r.slot()] = append(recorded[r.slot()], r)
	}
	allTables := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	return have, foreign, x.kernel.RouteListFilteredIter(netlink.FAMILY_ALL, allTables, netlink.RT_FILTER_TABLE, func(raw netlink.Route) bool {
		r := readRoute(raw)
		if slices.ContainsFunc(recorded[r.slot()], func(o KernelRoute) bool { return reflect.DeepEqual(o, r) }) {
			have[r.slot()] = r
		} else if _, wanted := foreign[r.slot()]; wanted {
			foreign[r.slot()] = true
		}
		return true
	})
}

func (r KernelRoute) netlink() *netlink.Route {
	out := &netlink.Route{
		Dst:      &net.IPNet{IP: r.Prefix.Addr().AsSlice(), Mask: net.CIDRMask(r.Prefix.Bits(), r.Prefix.Addr().BitLen())},
		Table:    r.Table,
		Priority: int(r.Metric),
		Protocol: netlink.RouteProtocol(r.Protocol),
	}
	for _, h := range r.Hops {
		hop := &netlink.NexthopInfo{LinkIndex: h.Link, Gw: h.Gateway.AsSlice()}
		if h.Gateway.Is6() && r.Prefix.Addr().Is4() {
			hop.Gw, hop.Via = nil, &netlink.Via{AddrFamily: netlink.FAMILY_V6, Addr: h.Gateway.AsSlice()}
		}
		if h.OnLink {
			hop.Flags = unix.RTNH_F_ONLINK
		}
		out.MultiPath = append(out.MultiPath, hop)
	}
	if len(out.MultiPath) == 1 {
		hop := out.MultiPath[0]
		out.LinkIndex, out.Gw, out.Via, out.Flags, out.MultiPath = hop.LinkIndex, hop.Gw, hop.Via, hop.Flags, nil
	}
	return out
}

func readRoute(raw netlink.Route) KernelRoute {
	r := KernelRoute{Table: raw.Table, Metric: uint32(raw.Priority), Protocol: int(raw.Protocol)}
	if raw.Dst != nil {
		bits, _ := raw.Dst.Mask.Size()
		r.Prefix = netip.PrefixFrom(toAddr(raw.Dst.IP), bits)
	}
	hops := raw.MultiPath
	if len(hops) == 0 {
		hops = []*netlink.NexthopInfo{{LinkIndex: raw.LinkIndex, Gw: raw.Gw, Via: raw.Via, Flags: raw.Flags}}
	}
	for _, h := range hops {
		hop := KernelHop{Gateway: toAddr(h.Gw), Link: h.LinkIndex, OnLink: h.Flags&unix.RTNH_F_ONLINK != 0}
		if via, ok := h.Via.(*netlink.Via); ok {
			hop.Gateway = toAddr(via.Addr)
		}
		r.Hops = append(r.Hops, hop)
	}
	base.Sort(r.Hops, compareHops)
	return r
}
