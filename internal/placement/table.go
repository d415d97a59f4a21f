// Package placement works out what Services ask of the nodes: which addresses exist, which Services
// share each, which ports are open on it, which nodes may hold it, and which advertise a route to it.
//
// A [Table] does no I/O and reads no clock. The agent keeps one up to date and hands each change to its
// loops and its firewall; the operator's commands fill one from a listing, and so see what the agents see.
package placement

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Table is one node's view of the cluster's addresses. Its setters only mark addresses as changed, and
// [Table.Next] works them out one by one. A Service's change costs the same however many others exist.
type Table struct {
	// Endpoints returns a Service's usable endpoints, or false while they are unknown. It is called
	// only for Services that need them. Call SetService again when its answer changes.
	Endpoints func(service string) ([]base.Endpoint, bool)
	// Recalled, if set, reports whether an earlier agent on this node announced an address.
	Recalled func(netip.Addr) bool

	self     string
	cfg      *model.Config
	services map[string]service
	// sharers lists the Services that have each address, and externalUsers those that name it in
	// spec.externalIPs. Each list is sorted, and is replaced rather than changed.
	sharers, externalUsers map[netip.Addr][]string
	// awaitGrant has the Services with ports that the controller has yet to grant on the nodes' addresses.
	awaitGrant map[string]bool

	nodes    map[string]node
	leases   map[string]election.Lease
	expired  []string
	noProxy  map[string]bool
	shadowed map[string][]marks.HostPort
	agents   map[string]cordonNotes
	stopped  []string
	links    Links
	// peersDown names, for each node, the BGP peers with which it has no session.
	peersDown map[string][]string
	// notes has what each node depends on, and infrastructure joins that with the BGP peers.
	notes          map[string]marks.NodeNotes
	infrastructure model.Infrastructure

	// changed holds the addresses whose Services have changed, and is served first. affected holds those
	// that a change of the nodes or of the configuration may bear on.
	changed, affected queue
	allAffected       bool
}

type service struct {
	*corev1.Service
	addrs []netip.Addr
}

// VIP is all that is known of one address.
type VIP struct {
	Addr netip.Addr
	// Services are the keys of its sharers, in order. Without any, the address is gone.
	Services []string
	// Ports are those that clients may reach on it.
	Ports []Port
	// Owner names the node whose own address this is, if any. No node then holds it.
	Owner string
	// Role says what the address is, if it is part of the infrastructure and no sharer is what the nodes connect to there. No node then holds or routes it.
	Role string
	// Local is set if one node should answer ARP or NDP for it.
	Local *Local
	// Remote is set if this node takes it for a routed address.
	Remote *Remote
	// Pending is set while the endpoints that it depends on are unknown. Local and Remote then have
	// only their Services.
	Pending bool
}

// Port is a port of a Service.
type Port struct {
	Protocol         corev1.Protocol
	Number, NodePort uint16
}

// New returns the empty table of the named node. The operator's commands name none.
func New(self string, cfg *model.Config) *Table {
	t := &Table{
		self: self, services: map[string]service{}, sharers: map[netip.Addr][]string{}, externalUsers: map[netip.Addr][]string{},
		nodes: map[string]node{}, leases: map[string]election.Lease{}, noProxy: map[string]bool{}, shadowed: map[string][]marks.HostPort{},
		notes: map[string]marks.NodeNotes{}, agents: map[string]cordonNotes{}, awaitGrant: map[string]bool{}, peersDown: map[string][]string{},
	}
	t.SetConfig(cfg)
	return t
}

// SetConfig replaces the model.
func (t *Table) SetConfig(cfg *model.Config) {
	if cfg == t.cfg {
		return
	}
	t.cfg, t.allAffected, t.infrastructure = cfg, true, cfg.Infrastructure(t.notes, nil, nil)
	for name, n := range t.nodes {
		t.SetNode(name, n.Node)
	}
	for key, s := range t.services {
		if !slices.Equal(s.addrs, t.announced(s.Service, s.addrs)) {
			t.SetService(key, s.Service)
		}
	}
}

// SetService adds or changes a Service, or with nil removes it. The caller must not change svc afterwards.
func (t *Table) SetService(key string, svc *corev1.Service) {
	before, after := t.services[key], service{Service: svc}
	delete(t.services, key)
	delete(t.awaitGrant, key)
	if svc != nil {
		after.addrs = t.announced(svc, before.addrs)
		t.services[key] = after
		if _, ungranted := splitPorts(svc); len(ungranted) > 0 {
			t.awaitGrant[key] = true
		}
	}
	externalBefore, external := proxiedExternalIPs(before.Service), proxiedExternalIPs(svc)
	reindex(t.sharers, key, before.addrs, after.addrs)
	reindex(t.externalUsers, key, externalBefore, external)
	t.changed.add(slices.Concat(before.addrs, after.addrs, externalBefore, external)...)
}

// proxiedExternalIPs leaves out the externalIPs that kube-proxy ignores. A port that was opened on one of those
// would lead to the node's own programs.
func proxiedExternalIPs(svc *corev1.Service) []netip.Addr {
	if svc == nil || svc.Spec.ClusterIP == corev1.ClusterIPNone || svc.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	return base.Filter(marks.ExternalIPs(svc), func(addr netip.Addr) bool {
		return len(svc.Spec.IPFamilies) == 0 || slices.Contains(svc.Spec.IPFamilies, model.FamilyOf(addr))
	})
}

// announced returns the addresses of a Service that are ours to announce. One that is already up stays
// up if someone wipes the marks that say so, as "kubectl replace" does: the controller puts them back.
func (t *Table) announced(svc *corev1.Service, before []netip.Addr) []netip.Addr {
	if marks.Marked(svc) || !t.cfg.Claims(svc) {
		return t.cfg.Announced(svc)
	}
	return slices.DeleteFunc(marks.StatusAddresses(svc), func(addr netip.Addr) bool {
		return !slices.Contains(before, addr) && (t.Recalled == nil || !t.Recalled(addr))
	})
}

// reindex moves a Service from the lists of one set of addresses to those of another.
func reindex(index map[netip.Addr][]string, key string, before, after []netip.Addr) {
	for _, addr := range slices.Concat(before, after) {
		keys := index[addr]
		i, listed := slices.BinarySearch(keys, key)
		switch wanted := slices.Contains(after, addr); {
		case wanted == listed:
		case wanted:
			index[addr] = slices.Concat(keys[:i], []string{key}, keys[i:])
		case len(keys) == 1:
			delete(index, addr)
		default:
			index[addr] = slices.Concat(keys[:i], keys[i+1:])
		}
	}
}

// Service returns a Service as it was last set, or nil.
func (t *Table) Service(key string) *corev1.Service { return t.services[key].Service }

// Addresses returns every address that a Service has, in order.
func (t *Table) Addresses() []netip.Addr {
	return slices.SortedFunc(maps.Keys(t.sharers), netip.Addr.Compare)
}

// All yields each address with each of its Services, in no order.
func (t *Table) All() iter.Seq2[netip.Addr, *corev1.Service] {
	return func(yield func(netip.Addr, *corev1.Service) bool) {
		for _, s := range t.services {
			for _, addr := range s.addrs {
				if !yield(addr, s.Service) {
					return
				}
			}
		}
	}
}

// Sharers returns the Services that have an address, in the order of their keys.
func (t *Table) Sharers(addr netip.Addr) []*corev1.Service {
	return base.Map(t.sharers[addr], t.Service)
}

// Recheck has [Table.Next] return an address again.
func (t *Table) Recheck(addr netip.Addr) { t.changed.add(addr) }

// Settled reports whether [Table.Next] has nothing to return.
func (t *Table) Settled() bool {
	return !t.allAffected && len(t.changed.order)+len(t.affected.order) == 0
}

// Next returns an address that may have changed since it was last returned, or false if there is none.
func (t *Table) Next() (VIP, bool) {
	if t.allAffected {
		t.allAffected = false
		t.affected.add(slices.Collect(maps.Keys(t.sharers))...)
	}
	addr, ok := t.changed.take()
	if !ok {
		addr, ok = t.affected.take()
	}
	return t.VIP(addr), ok
}

// VIP works out one address.
func (t *Table) VIP(addr netip.Addr) VIP {
	v := VIP{Addr: addr, Services: t.sharers[addr]}
	if len(v.Services) == 0 {
		return v
	}
	for _, key := range slices.Concat(v.Services, t.externalUsers[addr]) {
		for _, p := range t.services[key].Spec.Ports {
			v.Ports = append(v.Ports, Port{p.Protocol, uint16(p.Port), uint16(p.NodePort)})
		}
	}
	sharers, known := t.readSharers(addr)
	v.Owner, v.Pending = t.OwnerOf(addr), !known
	v.Local, v.Remote = t.local(addr, sharers, known), t.remote(addr, sharers, t.self, known)
	switch role, ok := t.infrastructure[addr]; {
	case role.Floating():
		v.Local, v.Remote = t.onControlPlane(addr, sharers), nil
	case ok && !slices.ContainsFunc(t.Sharers(addr), role.Admits):
		v.Role, v.Remote = role.Name, nil
	}
	return v
}

// queue holds each address at most once. The zero value is empty.
type queue struct {
	order   []netip.Addr
	waiting map[netip.Addr]bool
}

func (q *queue) add(addrs ...netip.Addr) {
	for _, addr := range addrs {
		if q.waiting == nil {
			q.waiting = map[netip.Addr]bool{}
		}
		if !q.waiting[addr] {
			q.waiting[addr] = true
			q.order = append(q.order, addr)
		}
	}
}

func (q *queue) take() (netip.Addr, bool) {
	if len(q.order) == 0 {
		return netip.Addr{}, false
	}
	addr := q.order[0]
	q.order = q.order[1:]
	delete(q.waiting, addr)
	if len(q.order) == 0 {
		*q = queue{} // Frees what a large batch needed.
	}
	return addr, true
}
