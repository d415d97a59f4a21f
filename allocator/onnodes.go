package allocator

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// A Service of a nodeAddresses pool has no address of its own. Its status lists the nodes' addresses, on which
// kube-proxy then serves its ports. So the Ledger books its ports, and none of the addresses.

// reasonNoFitNode says that a Service lists nodes that probably cannot serve it, for lack of better ones.
const reasonNoFitNode = "NoFitNode"

// mayUseNodes says why a cannot be served on the nodes of a pool, or returns nil.
func (l *Ledger) mayUseNodes(a *Account, pool *model.Pool) error {
	if p := l.nodesTrouble(pool); p != nil {
		return refuse(CauseExhausted, pool.Name, "pool %q: %s", pool.Name, p)
	}
	addrs := l.NodeAddresses(pool)
	if missing := missingFamilies(a.Service, addrs); len(missing) == len(familiesOf(a.Service)) || len(missing) > 0 && needsBoth(a.Service) {
		return refuse(CauseFamily, pool.Name, "no node of pool %q has an %s address in its status: give kubelet one with --node-ip, or change spec.ipFamilies", pool.Name, missing[0])
	}
	return l.mayHavePorts(a, pool, addrs)
}

// keepOnNodes decides for a Service that is on the nodes' addresses. It returns false if the Service is to have others.
func (l *Ledger) keepOnNodes(now time.Time, a *Account, req marks.Request, reqErr error, d *Decision) bool {
	pool, settled := l.cfg.Pool(a.grant.Pool), a.settledRequest(req)
	orphaned := pool == nil || pool.OnNodes == nil
	agrees := !orphaned && len(req.Addresses) == 0 && !req.DHCP && cmp.Or(req.Pool, pool.Name) == pool.Name
	asked := settled == reevaluating || isNewRequest(req, settled)
	err := reqErr
	if err == nil && !agrees && (asked || len(a.Service.Status.LoadBalancer.Ingress) == 0) {
		var c choice
		c, err = l.choose(a, req)
		if err == nil && !c.onNodes() {
			return false
		} else if err == nil {
			pool, orphaned = c.Pool, false
		}
	}
	if err == nil {
		settled = req.Fingerprint()
	}
	d.Refusal = asRefusal(err)
	if orphaned {
		// The Service keeps what it has, and gains neither a node nor a port that nodes need.
		pool = &model.Pool{Name: a.grant.Pool, OnNodes: &model.OnNodes{
			Nodes: labels.Everything(), AllowPorts: base.Map(a.ports, func(p marks.HostPort) uint16 { return p.Number }),
		}}
		d.warn(reasonOutsidePool, "there is no nodeAddresses pool %q any more. The Service stays on the nodes that it lists: put the pool back, or set %s to \"true\" to move the Service",
			pool.Name, marks.AnnotationReevaluate)
	}
	l.serveOnNodes(now, a, pool, settled, d)
	return true
}

// serveOnNodes lists the fit nodes of pool in the Service's status. A Service that may not have one of its ports lists
// none, since kube-proxy serves either all its ports or none.
func (l *Ledger) serveOnNodes(now time.Time, a *Account, pool *model.Pool, request string, d *Decision) {
	svc, shown := a.Service, marks.StatusAddresses(a.Service)
	var list []netip.Addr
	if err := l.mayUseNodes(a, pool); err != nil {
		d.Refusal = asRefusal(err)
		l.bookPorts(a, base.Filter(a.ports, func(port marks.HostPort) bool { return l.portRival(a, port) == nil }))
	} else {
		l.bookPorts(a, portsOf(svc))
		list = l.listNodes(a, pool, d)
	}
	d.removeAgentMarks()
	d.annotate(marks.AnnotationAllocatedFrom, pool.Name)
	d.annotate(marks.AnnotationPoolType, model.TypeNodes)
	d.annotate(marks.AnnotationAllocation, marks.Allocation{Request: request, Reevaluated: a.keepsReevaluate()}.String())
	d.consumeReevaluate(a)
	d.setGrant(now, &marks.NodeGrant{Pool: pool.Name, Ports: a.ports})
	if len(svc.Status.LoadBalancer.Ingress) == len(list) && len(without(list, shown)) == 0 {
		a.listed = list
	} else {
		d.setAddresses(list)
		d.Restores = len(list) > 0 && slices.Equal(list, a.listed)
	}
	d.choice = choice{Pool: pool}
	d.Added, d.Removed = without(list, shown), without(shown, list)
	for _, key := range []string{marks.AnnotationPreferredNodes, marks.AnnotationNodeAffinity} {
		if svc.Annotations[key] != "" {
			d.warn(reasonConfiguration, "%s has no effect on the nodes' own addresses: use the pool's nodeSelector, or externalTrafficPolicy: Local", key)
		}
	}
	d.warnOfUnknownAnnotations()
}

// listNodes returns the addresses that a's status should have.
func (l *Ledger) listNodes(a *Account, pool *model.Pool, d *Decision) (list []netip.Addr) {
	nodes, shown := l.nodesOf(pool), marks.StatusAddresses(a.Service)
	var endpoints []base.Endpoint
	if marks.LocalPolicy(a.Service) {
		var known bool
		endpoints, known = l.Endpoints(a.Key)
		if !known {
			return common(shown, l.NodeAddresses(pool))
		}
	}
	if l.cfg.Pool(pool.Name) != pool { // The pool is gone, so the Service gains no node.
		nodes = base.Filter(nodes, func(n node) bool { return len(common(n.addrs, shown)) > 0 })
	}
	for _, family := range familiesOf(a.Service) {
		addrs, least := fittest(a.Service, family, nodes, endpoints)
		if least >= noProxy {
			d.warn(reasonNoFitNode, "the Service lists %s, although each of those nodes is NotReady or its kube-proxy does not work: see `purelb status`", base.JoinAddrs(addrs, ", "))
		}
		list = append(list, addrs...)
	}
	return list
}

// leaveNodes takes the grant off a Service that has got other addresses, or needs none.
func (l *Ledger) leaveNodes(now time.Time, a *Account, d *Decision) {
	if a.grant == nil {
		l.bookPorts(a, nil) // Ports that the status still grants stay booked until the write has landed.
	}
	d.setGrant(now, nil)
}
