package overview

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// codeStranded is also the controller's reason for an address outside the nodes' subnets.
const codeStranded = "NoNodeInSubnet"

var (
	noEndpoints = finding("NoEndpoints", "check its selector and its pods' readiness: `kubectl get endpointslices`",
		"the Service has no ready endpoint, so connections to it fail")
	noController = finding("NoController", "run `purelb all` or `purelb controller`, or read its log if it is running",
		"no controller is leading, so no Service gets an address")
	noAgent = finding("NoAgent", "run `purelb all` or `purelb agent` on each node, or `purelb doctor` where one is running",
		"no agent has a live Lease, so nothing is announced")
)

// noProxy and noLocalEndpoint are about a node that draws an address's traffic. verb is "holds" or "routes".
func noProxy(node, verb string, addr netip.Addr) Finding {
	return finding("NoProxy", "restart kube-proxy there, and read its log", "kube-proxy does not work on %s, which %s %s", node, verb, addr)
}

func noLocalEndpoint(node, verb string, addr netip.Addr) Finding {
	return finding("NoLocalEndpoint", "run pods of every Service on the address on one node, or set externalTrafficPolicy to Cluster",
		"externalTrafficPolicy is Local, and %s, which %s %s, has no endpoint of this Service", node, verb, addr)
}

func notOurs(svc *corev1.Service) Finding {
	switch {
	case svc.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return finding("NotLoadBalancer", "set spec.type to LoadBalancer", "its type is %s", svc.Spec.Type)
	case svc.Spec.LoadBalancerClass != nil:
		return finding("OtherClass", "to serve that class, run with "+marks.FlagForClass(*svc.Spec.LoadBalancerClass)+"; or create it again with the class purelb.io/purelbv2, or with none",
			"its loadBalancerClass is %q, which is another load balancer's", *svc.Spec.LoadBalancerClass)
	}
	return finding("OtherClass", "create it again with loadBalancerClass purelb.io/purelbv2, or run with --default-announcer=PureLB",
		"it has no loadBalancerClass, and the controller is set to leave such Services alone")
}

func (s *Snapshot) checkAllocation(svc *corev1.Service, out *Service) {
	shown := marks.StatusAddresses(svc)
	record, writer := marks.ReadAllocation(svc), statusWriter(svc)
	if record != nil && len(s.Config.Announced(svc)) < len(record.Addresses) && writer != "purelb" && writer != "" {
		out.add(StateConflict, finding("ForeignController", "stop that controller (in k3s, --disable=servicelb), or give the Service a loadBalancerClass",
			"another controller, %q, has rewritten its status: it shows [%s] in place of our %s", writer, base.JoinAddrs(shown, ", "), base.JoinAddrs(record.Addresses, ", ")))
	}
	for _, p := range s.allocationProblems[kube.Key(svc)] {
		state := StateWarning
		switch {
		case len(shown) == 0:
			state = StatePending
		case p.Reason == "ForeignController":
			state = StateConflict
		}
		out.add(state, finding(p.Reason, "", "%s", p.Message))
	}
	if len(s.Config.Announced(svc)) == 0 && marks.ReadNodeGrant(svc) == nil { // Any address in its status is another load balancer's.
		s.checkPending(svc, out)
	}
}

// checkOnNodes covers a Service on the nodes' own addresses.
func (s *Snapshot) checkOnNodes(svc *corev1.Service, out *Service) {
	for i, a := range out.Addresses {
		if node := base.Find(s.Nodes, func(n *corev1.Node) bool { return slices.Contains(model.NodeAddresses(n), a.IP) }); node != nil {
			out.Addresses[i].Node = node.Name
		}
	}
	switch {
	case len(out.Addresses) > 0 || out.Status == StatePending:
	case marks.LocalPolicy(svc) && !s.hasEndpoints(svc):
		out.add(StateNoEndpoints, noEndpoints)
	case marks.LocalPolicy(svc) && s.Controller.Leader != "":
		out.add(StateNoAnnouncer, finding("NoLocalEndpoint", "run a pod on a node that the pool selects, or set externalTrafficPolicy to Cluster",
			"externalTrafficPolicy is Local, and no node of pool %q has an endpoint", out.Pool))
	default:
		s.checkPending(svc, out)
	}
}

// statusWriter names the program that last set the Service's addresses, as far as the API server noted it.
func statusWriter(svc *corev1.Service) (manager string) {
	for _, entry := range svc.ManagedFields {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), "f:ingress") {
			manager = entry.Manager
		}
	}
	return manager
}

// checkPending says why a Service has no address yet, where its request has no fault.
func (s *Snapshot) checkPending(svc *corev1.Service, out *Service) {
	if s.Controller.Leader == "" {
		out.add(StatePending, noController)
	}
	if len(out.Problems) > 0 {
		return
	}
	req, _ := marks.ReadRequest(svc)
	if tiers, err := s.Config.Choices(svc, req); err == nil && s.Config.Claims(svc) {
		if trouble := s.poolProblems(tiers[0][0]); len(trouble) > 0 {
			out.add(StatePending, trouble[0])
			return
		}
	}
	out.add(StatePending, finding("Pending", "`purelb inspect "+kube.Key(svc)+"` shows its Events, and the controller's log the rest",
		"the controller on %s has not given it an address yet", s.Controller.Leader))
}

func (s *Snapshot) checkAnnouncement(svc *corev1.Service, a *Address, out *Service) {
	for _, other := range s.Table.Sharers(a.IP) {
		if other != svc {
			a.SharedWith = append(a.SharedWith, kube.Key(other))
		}
	}
	how := s.Config.Placement(svc, a.IP)
	a.Local, a.Routed = len(how.Local) > 0, len(how.Routes) > 0
	if how.BySubnet {
		a.Local = s.Table.InSomeSubnet(a.IP)
		a.Routed = !a.Local
	}
	if how.NeedsEndpoint && (a.Local || a.Routed) && !slices.ContainsFunc(s.Table.Sharers(a.IP), s.hasEndpoints) {
		out.add(StateNoEndpoints, noEndpoints) // The pool announces no address without an endpoint.
		return
	}
	if a.Local {
		s.checkLocal(svc, a, out)
	}
	if len(how.Routes) > 0 {
		a.RoutedBy = s.Table.Routers(a.IP)
	}
	if a.Routed {
		s.checkRouted(svc, a, out)
	}
	// Nodes outside its subnet route an address that is placed by subnet, but it works without them.
	a.Routed = a.Routed || len(a.RoutedBy) > 0
	if !a.Local && !a.Routed {
		out.add(StateNoAnnouncer, finding("NoAdvertisement", "add an L2Advertisement or a BGPAdvertisement that covers it",
			"no advertisement covers %s of pool %q", a.IP, out.Pool))
	}
}

func (s *Snapshot) checkLocal(svc *corev1.Service, a *Address, out *Service) {
	a.Candidates = s.Table.Candidates(a.IP)
	holder := holderIn(a.IP, svc)
	a.Holder, a.Interface = safetext.Clip(holder.Node, validation.DNS1123SubdomainMaxLength), safetext.Short(holder.Interface)
	for _, m := range s.Members {
		if slices.ContainsFunc(slices.Concat(m.Subnets, m.Unplugged), func(p election.Presence) bool { return p.Addr == a.IP }) {
			out.add(StateConflict, finding("AddressConflict", "give the Service another with "+marks.AnnotationAddresses+", or the node another",
				"%s is the own address of node %s, so no node announces it", a.IP, m.Node))
			return
		}
		if i := slices.IndexFunc(m.Notes.Conflicts, func(c marks.Conflict) bool { return c.Addr == a.IP }); i >= 0 && m.Live {
			out.add(StateConflict, finding("AddressConflict", "take the address off that host, or take it out of the pool and set "+marks.AnnotationReevaluate,
				"another host, with MAC %s, answers for %s", m.Notes.Conflicts[i].MAC, a.IP))
			return
		}
	}
	s.checkNetwork(a, out)
	switch {
	case a.Holder != "":
		s.checkHolder(svc, a, out)
	case len(a.Candidates) > 0:
		out.add(StateNoAnnouncer, finding("NoHolder", "if that lasts, run `purelb doctor` on "+a.Candidates[0], "no node has claimed %s yet", a.IP))
	default:
		s.checkCandidates(svc, a.IP, out)
	}
}

// checkHolder says why the node that holds a local address may not be serving it.
func (s *Snapshot) checkHolder(svc *corev1.Service, a *Address, out *Service) {
	switch holder := s.Member(a.Holder); {
	case !s.HasAgent(a.Holder):
		out.add(StateUnhealthy, finding("NoAgent", "start the agent on "+a.Holder+", or run `purelb doctor` there",
			"the agent on %s, which holds %s, has no live Lease; if it is not back, the address lapses or moves", a.Holder, a.IP))
	case marks.LocalPolicy(svc) && s.hasEndpoints(svc) && !s.hasEndpointOn(svc, a.Holder, a.IP):
		out.add(StateNoAnnouncer, noLocalEndpoint(a.Holder, "holds", a.IP))
	case holder.Notes.Proxy.Unfit():
		out.add(StateUnhealthy, noProxy(a.Holder, "holds", a.IP))
	case slices.Contains(holder.Notes.Impaired, a.Interface):
		out.add(StateUnhealthy, finding("HostSetting", "`purelb status` gives the setting and its fix",
			"a setting of %s on %s, which holds %s, keeps clients from it", a.Interface, a.Holder, a.IP))
	case len(holder.Notes.Idle) > 0 && s.Table.LinkGuessed(a.IP):
		problem := placement.LinkUnknown(a.IP, a.Holder, a.Interface, base.Map(holder.Notes.Idle, safetext.Short))
		out.add(StateWarning, finding("InterfaceNotNamed", problem.Fix, "%s", problem.Message))
	}
}

// checkNetwork adds the faults that agents report of a local address, or of ARP to and from its holder.
func (s *Snapshot) checkNetwork(a *Address, out *Service) {
	for _, m := range s.live {
		for _, t := range m.Notes.Network {
			f, known := troubleFinding(m.Node, t)
			switch {
			case !known:
			case t.Addr == a.IP && f.Code == marks.ReasonDuplicated:
				out.add(StateConflict, f)
			case t.Addr == a.IP || !t.Addr.IsValid() && t.Peer == a.Holder:
				out.add(StateUnhealthy, f)
			}
		}
	}
}

// checkCandidates says why no node may announce an address.
func (s *Snapshot) checkCandidates(svc *corev1.Service, addr netip.Addr, out *Service) {
	switch {
	case len(s.live) == 0:
		out.add(StateNoAnnouncer, noAgent)
	case slices.ContainsFunc(out.Problems, func(f Finding) bool { return f.Code == codeStranded }):
		out.Status = StateNoAnnouncer
	case marks.LocalPolicy(svc) && !s.hasEndpoints(svc):
		out.add(StateNoEndpoints, noEndpoints)
	case marks.LocalPolicy(svc) && s.Table.InSomeSubnet(addr):
		out.add(StateNoAnnouncer, finding("NoLocalEndpoint", "run a pod on a node in that subnet, or set externalTrafficPolicy to Cluster",
			"externalTrafficPolicy is Local, and no node that can announce %s has an endpoint", addr))
	default:
		out.add(StateNoAnnouncer, finding("NoCandidate", "start an agent in its subnet, and check the node selectors and interfaces of its pool",
			"no node with a live agent may announce %s", addr))
	}
}

func (s *Snapshot) hasEndpoints(svc *corev1.Service) bool { return len(s.Endpoints[kube.Key(svc)]) > 0 }

func (s *Snapshot) hasEndpointOn(svc *corev1.Service, node string, addr netip.Addr) bool {
	return slices.ContainsFunc(s.Endpoints[kube.Key(svc)], func(e base.Endpoint) bool { return e.Node == node && e.IPv6 == addr.Is6() })
}

func (s *Snapshot) checkRouted(svc *corev1.Service, a *Address, out *Service) {
	unserved := slices.DeleteFunc(slices.Clone(a.RoutedBy), func(node string) bool { return s.hasEndpointOn(svc, node, a.IP) })
	if marks.LocalPolicy(svc) && s.hasEndpoints(svc) && len(unserved) > 0 {
		out.add(StateNoAnnouncer, noLocalEndpoint(unserved[0], "routes", a.IP))
	}
	for _, node := range a.RoutedBy {
		if s.Member(node).Notes.Proxy.Unfit() {
			out.add(StateUnhealthy, noProxy(node, "routes", a.IP))
		}
	}
	switch {
	case len(a.RoutedBy) == 0:
		s.checkCandidates(svc, a.IP, out)
	case len(s.Config.BGP.Peers) > 0: // Without peers, the site's own routing daemon advertises.
		s.checkAdvertised(a, out)
	}
}

func (s *Snapshot) checkAdvertised(a *Address, out *Service) {
	sessions := slices.DeleteFunc(s.Sessions("").Sessions, func(x Session) bool { return !slices.Contains(a.RoutedBy, x.Node) })
	if len(sessions) == 0 {
		out.add(StateNoRoute, finding("NoBGPPeer", "check the neighbours' nodeSelector: `purelb bgp sessions`",
			"no node that routes %s reports a BGP peer", a.IP))
		return
	}
	state := StateNoRoute
	if slices.ContainsFunc(sessions, Session.Up) {
		state = StateWarning
		if !s.advertised(a) {
			out.add(StateNoRoute, finding("NotAdvertised", "check netlinkImport, the export policies and the peers' afiSafis: `purelb bgp dataplane`",
				"BGP sessions are up, but no route to %s is sent on any", a.IP))
		}
	}
	for _, x := range sessions {
		if f, bad := x.problem(); bad {
			out.add(state, f)
		}
	}
}

// advertised reports whether one of the nodes that route an address sends it to a peer. A truncated list of routes counts as yes.
func (s *Snapshot) advertised(a *Address) bool {
	for _, b := range s.BGP {
		rib := b.Status.RIB
		if rib == nil || !slices.Contains(a.RoutedBy, cmp.Or(b.Status.NodeName, b.Name)) {
			continue
		}
		for _, r := range rib.LocalRoutes {
			if p, err := netip.ParsePrefix(r.Prefix); err == nil && p.Contains(a.IP) && len(r.AdvertisedTo) > 0 {
				return true
			}
		}
		if rib.LocalRouteCount > len(rib.LocalRoutes) {
			return true
		}
	}
	return false
}
