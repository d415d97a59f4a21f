package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/allocator"
	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Snapshot is the state of the pools and nodes at one moment. Status and metrics are made from it.
type Snapshot struct {
	cfg *model.Config
	// agents has the Leases that are alive.
	agents []*coordinationv1.Lease
	// pools has the pools in force, by their object.
	pools   map[corev1.ObjectReference]poolState
	pending int
}

type poolState struct {
	*model.Pool
	v4, v6 allocator.Usage
	// trouble is set if the pool is valid but does not work.
	trouble model.Problem
	// nodeAddresses are those that a pool of the nodes' addresses selects.
	nodeAddresses []netip.Addr
}

// NewSnapshot copies what it needs from l. pending counts the Services that lack an address that they asked for.
func NewSnapshot(l *allocator.Ledger, liveLeases []*coordinationv1.Lease, pending int) *Snapshot {
	s := &Snapshot{l.Config(), liveLeases, map[corev1.ObjectReference]poolState{}, pending}
	for _, pool := range s.cfg.Pools {
		state := poolState{Pool: pool, v4: l.Usage(pool, corev1.IPv4Protocol), v6: l.Usage(pool, corev1.IPv6Protocol), trouble: l.Trouble(pool)}
		if pool.OnNodes != nil {
			state.nodeAddresses = l.NodeAddresses(pool)
		}
		s.pools[pool.Object] = state
	}
	return s
}

// ready returns the Ready condition of an object from its problems, or else its trouble. stale says that its last good version is in force.
func (s *Snapshot) ready(object corev1.ObjectReference, stale bool, trouble model.Problem) metav1.Condition {
	problems := s.cfg.ProblemsOf(object)
	c := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Message: model.Summary(problems)}
	switch bad := model.FirstError(problems); {
	case bad != nil:
		c.Reason = bad.Reason
		if stale {
			c.Message += ". The last good version stays in force"
		}
	case trouble.Reason != "":
		c.Reason, c.Message = trouble.Reason, trouble.String()
		if c.Reason == allocator.ReasonUnchecked {
			c.Status = metav1.ConditionUnknown
		}
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Valid", cmp.Or(c.Message, "In force")
	}
	return c
}

func (s *Snapshot) groupStatus(sg *purelbv2.ServiceGroup) purelbv2.ServiceGroupStatus {
	ref := kinds.ServiceGroups.Ref(sg)
	p, inForce := s.pools[ref]
	status := purelbv2.ServiceGroupStatus{
		LastGoodSpec: s.cfg.LastGoodGroup(sg),
		Conditions:   []metav1.Condition{s.ready(ref, inForce && p.Stale, p.trouble)},
	}
	if !inForce {
		return status
	}
	switch {
	case p.DHCP != nil:
		status.IPAM, status.Announce = "DHCP", "Local"
	case p.NetBox != nil:
		status.IPAM, status.Announce = "NetBox", "BySubnet"
		status.Addresses = base.Map(p.NetBox.Prefixes, netip.Prefix.String)
	case p.OnNodes != nil:
		status.IPAM, status.Announce, status.Addresses = "Nodes", "None", base.Map(p.nodeAddresses, netip.Addr.String)
	case p.Type == model.TypeLocal:
		status.IPAM, status.Announce = "Cluster", "Local"
	default:
		status.IPAM, status.Announce = "Cluster", "Remote"
	}
	status.Addresses = append(status.Addresses, base.Map(p.Ranges, model.Range.String)...)
	status.AllocatedIPv4, status.AllocatedIPv6, status.AllocatedCount = p.v4.Used, p.v6.Used, p.v4.Used+p.v6.Used
	status.AvailableIPv4, status.AvailableIPv6 = p.v4.Free(), p.v6.Free()
	status.BoundNamespaces = base.Filter(p.Namespaces, func(namespace string) bool { return s.cfg.NamespacePool(namespace) == p.Pool })
	return status
}

func (s *Snapshot) agentStatus(a *purelbv2.LBNodeAgent, nodes *kube.Cache[corev1.Node]) purelbv2.LBNodeAgentStatus {
	ref := kinds.LBNodeAgents.Ref(a)
	status := purelbv2.LBNodeAgentStatus{LastGoodSpec: s.cfg.LastGoodAgent(a)}
	var slow []string
	for _, obj := range s.agents {
		m, err := marks.DecodeLease(obj)
		node := nodes.Get(m.Node)
		if err != nil || node == nil || s.cfg.AgentFor(node.Labels).Object != ref {
			continue
		}
		status.ActiveLeases++
		for _, p := range m.Subnets {
			if p.Mode.ByLeases() {
				slow = append(slow, fmt.Sprintf("%s in %s (%s)", m.Node, p.Prefix, p.Mode))
			}
		}
	}
	fast := metav1.Condition{Type: "FastFailover", Status: metav1.ConditionTrue, Reason: "Probing", Message: "No node goes by Leases alone"}
	if len(slow) > 0 {
		fast.Status, fast.Reason = metav1.ConditionFalse, "LeasesOnly"
		fast.Message = safetext.Clip("Failover takes a Lease's duration, and needs the API server, on "+strings.Join(slow, ", "), 1024)
	}
	ready := s.ready(ref, status.LastGoodSpec != nil, model.Problem{})
	status.Conditions = []metav1.Condition{ready, fast}
	return status
}
