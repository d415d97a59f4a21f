package allocator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/election"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// survey is the state of the pools and nodes at one moment. Status and metrics are made from it.
type survey struct {
	cfg     *model.Config
	members []member
	// pools has the pools in force, by their object.
	pools   map[corev1.ObjectReference]poolState
	pending int
}

type poolState struct {
	*model.Pool
	v4, v6 usage
	// trouble is set if the pool is valid but does not work.
	trouble note
}

func (t *term) survey() *survey {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.ledger
	s := &survey{cfg: l.cfg, members: t.members, pools: map[corev1.ObjectReference]poolState{}}
	for _, pool := range l.cfg.Pools {
		s.pools[pool.Object] = poolState{pool, l.usage(pool, corev1.IPv4Protocol), l.usage(pool, corev1.IPv6Protocol), l.trouble(pool)}
	}
	for _, refused := range t.waiting {
		if refused {
			s.pending++
		}
	}
	return s
}

func (l *ledger) trouble(pool *model.Pool) note {
	if pool.NetBox != nil {
		return l.outsideTrouble(pool)
	}
	stranded := slices.DeleteFunc(slices.Clone(pool.Ranges), func(r model.Range) bool { return !l.net.stranded(pool, r.First) })
	// A multi-pool group is meant to list subnets that have no node yet.
	if len(stranded) == 0 || (pool.MultiPool && len(stranded) < len(pool.Ranges)) {
		return note{}
	}
	return note{reasonStranded, fmt.Sprintf("%s: no node has a subnet that contains %s; correct the range, "+
		"add its interface to the LBNodeAgent, or use spec.remote for routed addresses", stranded[0].Field, stranded[0])}
}

// ready returns the Ready condition of an object that is in force, or not, as given.
func (s *survey) ready(object corev1.ObjectReference, stale bool, trouble note) metav1.Condition {
	problems := s.cfg.ProblemsOf(object)
	c := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Message: model.Summary(problems)}
	switch bad := model.FirstError(problems); {
	case bad != nil:
		if c.Reason = bad.Reason; stale {
			c.Message += ". The last good version stays in force"
		}
	case trouble.reason != "":
		if c.Reason, c.Message = trouble.reason, trouble.message; c.Reason == reasonUnchecked {
			c.Status = metav1.ConditionUnknown
		}
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Valid", cmp.Or(c.Message, "In force")
	}
	return c
}

func (s *survey) groupStatus(sg *purelbv2.ServiceGroup) purelbv2.ServiceGroupStatus {
	ref := kinds.ServiceGroups.Ref(sg)
	p, inForce := s.pools[ref]
	status := purelbv2.ServiceGroupStatus{
		LastGoodSpec: s.cfg.LastGoodGroup(sg),
		Conditions:   []metav1.Condition{s.ready(ref, inForce && p.Stale, p.trouble)},
	}
	if !inForce {
		return status
	}
	switch status.IPAM = "Cluster"; {
	case p.NetBox != nil:
		status.IPAM, status.Announce = "NetBox", "BySubnet"
		for _, prefix := range p.NetBox.Prefixes {
			status.Addresses = append(status.Addresses, prefix.String())
		}
	case p.Type == model.TypeLocal:
		status.Announce = "Local"
	default:
		status.Announce = "Remote"
	}
	for _, r := range p.Ranges {
		status.Addresses = append(status.Addresses, r.String())
	}
	status.AllocatedIPv4, status.AllocatedIPv6, status.AllocatedCount = p.v4.used, p.v6.used, p.v4.used+p.v6.used
	status.AvailableIPv4, status.AvailableIPv6 = p.v4.free(), p.v6.free()
	for _, namespace := range p.Homes {
		if s.cfg.Home(namespace) == p.Pool {
			status.BoundNamespaces = append(status.BoundNamespaces, namespace)
		}
	}
	return status
}

func (s *survey) agentStatus(a *purelbv2.LBNodeAgent, nodes *kube.Cache[corev1.Node]) purelbv2.LBNodeAgentStatus {
	ref := kinds.LBNodeAgents.Ref(a)
	status := purelbv2.LBNodeAgentStatus{LastGoodSpec: s.cfg.LastGoodAgent(a)}
	var slow []string
	for _, m := range s.members {
		node := nodes.Get(m.Node)
		if !m.live || node == nil || s.cfg.AgentFor(node.Labels).Object != ref {
			continue
		}
		status.ActiveLeases++
		for _, p := range m.Subnets {
			if p.Mode != "" && p.Mode != election.Wire {
				slow = append(slow, fmt.Sprintf("%s in %s (%s)", m.Node, p.Prefix, p.Mode))
			}
		}
	}
	fast := metav1.Condition{Type: "FastFailover", Status: metav1.ConditionTrue, Reason: "Probing", Message: "No node goes by Leases alone"}
	if len(slow) > 0 {
		fast.Status, fast.Reason = metav1.ConditionFalse, "LeasesOnly"
		fast.Message = safetext.Clip("Failover takes a Lease's duration, and needs the API server, on "+strings.Join(slow, ", "), 1024)
	}
	ready := s.ready(ref, status.LastGoodSpec != nil, note{})
	status.Conditions = []metav1.Condition{ready, fast}
	return status
}
