package overview

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// The states of a Service. The first four are PureLB's.
const (
	StateOK          = "OK"
	StatePending     = "PENDING"
	StateNoAnnouncer = "NO ANNOUNCER"
	StateUnhealthy   = "ANNOUNCER UNHEALTHY"
	StateConflict    = "CONFLICT"
	StateNoEndpoints = "NO ENDPOINTS"
	StateNoRoute     = "NOT ADVERTISED"
	StateCloudFault  = "CLOUD FAULT"
	StateWarning     = "WARNING"
	StateDeleting    = "DELETING"
	StateNotOurs     = "NOT OURS"
)

// Service is the report on one Service.
type Service struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Addresses []Address `json:"addresses"`
	// Pool is a cloud load balancer's ID, and Type its kind, for a cloud Service.
	Pool       string      `json:"pool,omitempty"`
	Type       string      `json:"type,omitempty"`
	SharingKey string      `json:"sharingKey,omitempty"`
	Status     string      `json:"status"`
	Problems   []Finding   `json:"problems"`
	DHCP       []DHCPLease `json:"dhcp,omitempty"`
}

// Address is one address of a Service.
type Address struct {
	IP netip.Addr `json:"ip"`
	// Local is set if one node answers for it, and Routed if nodes advertise it. A cloud address has neither.
	Local  bool `json:"local"`
	Routed bool `json:"routed"`
	// Holder and Interface say where a local address is.
	Holder    string `json:"holder,omitempty"`
	Interface string `json:"interface,omitempty"`
	// Candidates may hold a local address, best first.
	Candidates []string `json:"candidates,omitempty"`
	// RoutedBy should draw a routed address's traffic.
	RoutedBy []string `json:"routedBy,omitempty"`
	// Node is set for a node's own address, which nobody needs to announce.
	Node string `json:"node,omitempty"`
	// SharedWith are the other Services on it.
	SharedWith []string `json:"sharedWith,omitempty"`
}

// Nodes returns the nodes that announce the Service.
func (s Service) Nodes() []string {
	var nodes []string
	for _, a := range s.Addresses {
		nodes = append(nodes, a.RoutedBy...)
		if node := cmp.Or(a.Holder, a.Node); node != "" {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Sharers returns the other Services on any of its addresses.
func (s Service) Sharers() []string {
	all := slices.Concat(base.Map(s.Addresses, func(a Address) []string { return a.SharedWith })...)
	slices.Sort(all)
	return slices.Compact(all)
}

// maxMessage bounds a finding, which may quote whatever a Service's owner wrote.
const maxMessage = 2000

// add records a problem. The first gives the state, and any other overrides a mere warning.
func (s *Service) add(state string, f Finding) {
	f.Message, f.Fix = safetext.Clip(f.Message, maxMessage), safetext.Clip(f.Fix, maxMessage)
	if s.Status == StateOK || s.Status == StateWarning {
		s.Status = state
	}
	if !slices.Contains(s.Problems, f) {
		s.Problems = append(s.Problems, f)
	}
}

// Services returns the LoadBalancer Services that we serve, from a pool or in the cloud, and those that nobody has given an address.
func (s *Snapshot) Services() []Service {
	all := []Service{}
	for _, svc := range s.services {
		unserved := svc.Spec.Type == corev1.ServiceTypeLoadBalancer && len(svc.Status.LoadBalancer.Ingress) == 0 && !marks.Ignored(svc)
		if (s.OnlyNamespace == "" || s.OnlyNamespace == svc.Namespace) && (s.Config.Claims(svc) || s.inCloud(svc) || unserved) {
			all = append(all, s.service(svc))
		}
	}
	return all
}

func (s *Snapshot) inCloud(svc *corev1.Service) bool {
	_, described := marks.ReadCloudBinding(svc)
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && svc.Spec.LoadBalancerClass == nil &&
		!s.Config.Claims(svc) && (described || s.Options.Cloud)
}

func (s *Snapshot) service(svc *corev1.Service) Service {
	out := Service{Namespace: svc.Namespace, Name: svc.Name, Status: StateOK, Addresses: []Address{}, Problems: []Finding{}}
	for _, addr := range marks.StatusAddresses(svc) {
		out.Addresses = append(out.Addresses, Address{IP: addr})
	}
	if svc.DeletionTimestamp != nil {
		out.add(StateDeleting, finding("Deleting", "start the controller that owns each finalizer; if it is gone for good and has nothing to free, remove the finalizer with `kubectl edit`",
			"the Service is being deleted, and waits for the finalizers [%s]", strings.Join(svc.Finalizers, ", ")))
	}
	switch {
	case s.Config.Claims(svc):
		req, _ := marks.ReadRequest(svc) // A bad request shows among the allocation's problems.
		out.Pool, out.Type, out.SharingKey = svc.Annotations[marks.AnnotationAllocatedFrom], svc.Annotations[marks.AnnotationPoolType], req.SharingKey
		s.checkDHCP(svc, &out)
		s.checkAllocation(svc, &out)
		if marks.ReadNodeGrant(svc) != nil {
			s.checkOnNodes(svc, &out)
		}
		if p := s.Table.PreferredNodesProblem(kube.Key(svc)); p != nil {
			out.add(StateWarning, finding("PreferenceIgnored", p.Fix, "%s: %s", p.Field, p.Message))
		}
		for i := range out.Addresses {
			if a := &out.Addresses[i]; slices.Contains(s.Table.Sharers(a.IP), svc) {
				s.checkAnnouncement(svc, a, &out)
			}
		}
	case s.inCloud(svc):
		binding, _ := marks.ReadCloudBinding(svc)
		out.Pool, out.Type = binding.ID, string(binding.Kind)
		if len(svc.Status.LoadBalancer.Ingress) == 0 {
			s.checkPending(svc, &out)
		} else if fault := marks.CloudFault(svc); fault != nil {
			out.add(StateCloudFault, finding(fault.Reason, "", "%s", fault.Message))
		}
	default:
		out.add(StateNotOurs, notOurs(svc))
		return out
	}
	out.Pool, out.Type, out.SharingKey = safetext.Clip(out.Pool, maxMessage/4), safetext.Short(out.Type), safetext.Short(out.SharingKey)
	if len(out.Addresses) > 0 && !s.hasEndpoints(svc) {
		out.add(StateNoEndpoints, noEndpoints)
	}
	return out
}
