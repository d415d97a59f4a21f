//go:build linux

package agent

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/bgp"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// remoteView is everything but Services and endpoints that placing depends on.
type remoteView struct {
	cfg     *model.Config
	subnets *[]netip.Prefix
	expired *[]string
	// node is nil if this node has no Node.
	node  *corev1.Node
	nodes map[string]routingNode
}

// refreshView queues every Service if the view has changed in a way that bears
// on them. It reports whether the model or our own Node has changed.
func (r *remote) refreshView(n news) bool {
	old := r.view
	v := &remoteView{cfg: r.Config.Current(), subnets: r.subnets.Load(), expired: r.expired.Load(), node: r.Cluster.Nodes().Get(r.Node)}
	excluded := marks.NodeState(v.node).Excluded
	if old != nil && old.cfg == v.cfg && old.subnets == v.subnets && len(n.nodes) == 0 && (!excluded || len(n.leases) == 0 && old.expired == v.expired) {
		return false
	}
	v.nodes = routingNodes(v.cfg, v.node, r.Cluster.Nodes().List(), func(node string) bool {
		return r.Cluster.Leases().Get(r.Cluster.Namespace+"/"+marks.LeasePrefix+node) != nil && !slices.Contains(*v.expired, node)
	})
	r.view = v
	if old != nil && old.cfg == v.cfg && old.subnets == v.subnets && reflect.DeepEqual(old.nodes, v.nodes) {
		return old.node != v.node
	}
	var labels map[string]string
	if v.node != nil {
		labels = v.node.Labels
	}
	settings := v.cfg.AgentFor(labels)
	r.useDummy(settings.DummyInterface, settings.Dummy)
	for key := range r.addrs {
		r.queue.add(key)
	}
	return true
}

func (r *remote) placeService(key string) {
	svc, before := r.Cluster.Services().Get(key), r.addrs[key]
	var announced, now []netip.Addr
	if svc != nil {
		announced = r.view.cfg.Announced(svc)
		if !marks.Marked(svc) && r.view.cfg.Claims(svc) {
			// Someone wiped our marks, which the controller puts back.
			announced = slices.DeleteFunc(marks.StatusAddresses(svc), func(addr netip.Addr) bool {
				return !slices.Contains(before, addr) && (r.synced || r.held[addr] == nil)
			})
		}
	}
	for _, addr := range announced {
		onLink := slices.ContainsFunc(*r.view.subnets, func(p netip.Prefix) bool { return p.Contains(addr) })
		if wantsRoute(r.view.cfg.Placement(svc, addr), onLink) {
			now = append(now, addr)
		}
	}
	// A Service with only local addresses stays listed: a new model may route them.
	if r.addrs[key] = now; len(announced) == 0 {
		delete(r.addrs, key)
	}
	for _, addr := range slices.Concat(now, before) {
		sharers := slices.DeleteFunc(slices.Clone(r.sharers[addr]), func(k string) bool { return k == key })
		if slices.Contains(now, addr) {
			sharers = slices.Sorted(slices.Values(append(sharers, key)))
		}
		if r.sharers[addr] = sharers; len(sharers) == 0 {
			delete(r.sharers, addr)
		}
		if r.synced {
			r.placeAddress(addr)
		} else {
			r.undecided[addr] = true // Another sharer may be still to come.
		}
	}
}

func (r *remote) placeAddress(addr netip.Addr) {
	var sharers []sharer
	for _, key := range r.sharers[addr] {
		svc := r.Cluster.Services().Get(key)
		if svc == nil {
			continue // Its news is on the way.
		}
		s := sharer{key: key, Placement: r.view.cfg.Placement(svc, addr), localPolicy: kube.LocalPolicy(svc)}
		if s.localPolicy || s.NeedsEndpoint {
			r.inbox.wantEndpoints()
			if !r.Cluster.Endpoints().Synced() {
				r.undecided[addr] = true
				return
			}
			s.endpoints = r.Cluster.Endpoints().Of(key)
		}
		sharers = append(sharers, s)
	}
	delete(r.undecided, addr)
	if len(sharers) > 0 {
		// PureLB, or an agent whose record is lost, may have left it there.
		r.host.Adopt(r.dummy.index, addr)
	}
	old, h := r.held[addr], route(addr, sharers, r.Node, r.view.nodes)
	if !reflect.DeepEqual(old, h) {
		r.set(addr, h)
	} else if h == nil {
		r.takeOff(addr)
	}
	if h == nil || h.RouteOnly {
		r.announced.Delete(addr)
	} else {
		r.announced.Store(addr, r.sharers[addr])
	}
	if old == nil && h != nil {
		r.eachSharer(addr, func(svc corev1.ObjectReference) {
			r.Cluster.Events.Normal(kube.FromAgent, svc, reasonAnnouncingRemote, fmt.Sprintf("Node %s draws traffic for %s", r.Node, netip.PrefixFrom(addr, h.Bits)))
		})
	}
}

func (r *remote) eachSharer(addr netip.Addr, do func(corev1.ObjectReference)) {
	for _, key := range r.sharers[addr] {
		if svc := r.Cluster.Services().Get(key); svc != nil {
			do(kube.Services.Ref(svc))
		}
	}
}

// route says how a node should draw traffic for an address, or nil if it should not.
func route(addr netip.Addr, sharers []sharer, self string, nodes map[string]routingNode) *routed {
	if !drawsTraffic(addr, sharers, self, nodes) {
		return nil
	}
	h := &routed{}
	// A wider route would also draw the traffic of addresses that this node cannot
	// serve, and the other way round.
	hostRoute := slices.ContainsFunc(sharers, func(s sharer) bool { return s.localPolicy })
	for _, s := range sharers {
		h.RouteOnly = h.RouteOnly || len(s.Local) > 0 && !s.BySubnet
		for _, rule := range s.Routes {
			if !rule.Nodes.Match(nodes[self].labels) {
				continue
			}
			if hostRoute {
				rule.Prefix = netip.PrefixFrom(addr, addr.BitLen())
			}
			next := bgp.Route{Prefix: rule.Prefix.Masked(), Offer: bgp.Offer{Peers: rule.Peers, Communities: rule.Communities, LocalPref: rule.LocalPref}}
			if !slices.ContainsFunc(h.Routes, func(r bgp.Route) bool { return reflect.DeepEqual(r, next) }) {
				h.Routes, h.Bits = append(h.Routes, next), max(h.Bits, next.Prefix.Bits())
			}
		}
	}
	return h
}
