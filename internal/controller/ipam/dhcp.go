package ipam

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/allocator"
	"purelb/dhcp"
	"purelb/election"
	"purelb/internal/base/wake"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// reasonNoAsker is the reason of a DHCP pool's condition while no node has its link.
const reasonNoAsker = "DHCPNoNode"

// dhcpSource is the allocator.Source of all DHCP pools. It sends no packet, since the controller may run far from the LAN: it
// puts a record in the Service's status for each lease that should exist, and the agents fill those in.
type dhcpSource struct {
	*Sources
	wake wake.Signal

	// Lock guards the rest. clusterID is the default cluster name, or empty until it has been read.
	clusterID string
	readID    retry
	// nodes are the live agents, by name.
	nodes []election.Lease
	// nodeNames has the first label of every node's name.
	nodeNames map[string]bool
	// published holds the records in each Service's status, by the Service's key.
	published map[string][]dhcp.Record
	// leases has the latest record of each address that a Service has booked. One that Track made has no Key at first.
	leases   map[netip.Addr]dhcp.Record
	requests map[requestKey]*request
}

func newDHCPSource(s *Sources) *dhcpSource {
	return &dhcpSource{
		Sources: s, wake: wake.NewSignal(),
		published: map[string][]dhcp.Record{}, leases: map[netip.Addr]dhcp.Record{}, requests: map[requestKey]*request{},
	}
}

// observe takes in a version of a Service, which is nil if that is gone.
func (d *dhcpSource) observe(key string, svc *corev1.Service) {
	records := marks.ReadDHCP(svc)
	if len(records) == 0 {
		delete(d.published, key)
		return
	}
	d.published[key] = records
	for _, r := range records {
		addr := r.Lease.Addr
		known, ok := d.leases[addr]
		if !slices.Contains(marks.StatusAddresses(svc), addr) || ok && known.Supersedes(r) {
			continue
		}
		d.leases[addr] = r
		if r.Ended != known.Ended {
			d.Requeue(d.Ledger.Holders(addr)...)
		}
	}
}

func (d *dhcpSource) Origin(addr netip.Addr) (pool, lost string) {
	r := d.leases[addr]
	if r.Ended != "" {
		lost = fmt.Sprintf("the lease of %s from the DHCP server %s %s", addr, r.Lease.Server, r.Ended)
	}
	return r.Pool, lost
}

// Track makes a new record for a lease that no Service's status has any more. The record is due to expire, so
// the holder asks the server at once, and gives the address up unless the server agrees.
func (d *dhcpSource) Track(a *allocator.Account, addr netip.Addr) {
	if d.leases[addr].Bound() {
		return
	}
	from := cmp.Or(marks.ReadAllocation(a.Service), &marks.Allocation{}).DHCP[addr]
	if addr.Is4() && from.Server.Is4() && len(validation.IsDNS1123Subdomain(from.Pool)) == 0 {
		now := time.Now()
		d.leases[addr] = dhcp.Record{Pool: from.Pool, Lease: dhcp.Lease{Addr: addr, Server: from.Server, Renew: now, Rebind: now, Expires: now}}
	}
}

func (d *dhcpSource) Describe(addr netip.Addr, record *marks.Allocation) (int, []model.Problem) {
	if record.DHCP == nil {
		record.DHCP = map[netip.Addr]marks.Lessor{}
	}
	record.DHCP[addr] = marks.Lessor{Pool: d.leases[addr].Pool, Server: d.leases[addr].Lease.Server}
	return 0, nil
}

func (d *dhcpSource) Pending(c *allocator.Claim) (allocator.Cause, error) {
	problem := d.obstacle(c.Pool).Message
	if r := d.requests[d.keyOf(c)]; r != nil {
		problem = cmp.Or(problem, r.Problem)
	}
	if problem == "" {
		return allocator.CauseUnavailable, nil
	}
	return allocator.CauseUnavailable, errors.New(problem)
}

// obstacle says why nothing can be asked for a pool.
func (d *dhcpSource) obstacle(pool *model.Pool) model.Problem {
	switch {
	case pool.DHCP.ClusterName == "" && d.readID.err != nil:
		return model.Reasonf(reasonNoClusterID, "cannot read namespace kube-system, whose UID names this cluster: allow that, or set spec.dhcp.clusterName: %v", d.readID.err)
	case len(d.nodes) > 0 && len(d.askers(pool.DHCP.Interface, netip.Addr{})) == 0:
		return model.Reasonf(reasonNoAsker, "no node with a running agent has an IPv4 address on %s: give the nodes one, or correct spec.dhcp.interface", pool.DHCP.Link())
	}
	return model.Problem{}
}

func (d *dhcpSource) Trouble(pool *model.Pool) model.Problem {
	if p := d.obstacle(pool); p.Reason != "" {
		return p
	}
	var found []model.Problem
	for _, r := range d.leases {
		if r.Pool == pool.Name && r.Problem != "" {
			found = append(found, model.Reasonf(marks.ReasonNotRenewed, "%s", r.Problem))
		}
	}
	for _, r := range d.requests {
		// That one Service insists on an address is no fault of the pool's.
		if r.Pool == pool.Name && r.Problem != "" && !r.Want.IsValid() {
			found = append(found, model.Reasonf(marks.ReasonNoLease, "%s", r.Problem))
		}
	}
	if len(found) == 0 {
		return model.Problem{}
	}
	return slices.MinFunc(found, func(a, b model.Problem) int { return cmp.Compare(a.Message, b.Message) })
}

// askers names the live nodes that can ask for a lease on a link; "" is the default link. If addr is valid, a node
// must also be in its subnet.
func (d *dhcpSource) askers(link string, addr netip.Addr) (names []string) {
	for _, node := range d.nodes {
		if slices.ContainsFunc(node.Subnets, func(p election.Presence) bool {
			return p.Addr.Is4() && (link == "" || p.Link == link) && (!addr.IsValid() || p.Prefix.Contains(addr))
		}) {
			names = append(names, node.Node)
		}
	}
	return names
}

// plan grants the claims that have got a lease, and returns the records that each Service should carry.
func (d *dhcpSource) plan(now time.Time) map[string][]dhcp.Record {
	maps.DeleteFunc(d.leases, func(addr netip.Addr, _ dhcp.Record) bool { return len(d.Ledger.Holders(addr)) == 0 })
	d.identifyTracked(now)
	d.followClaims(now)

	want := map[string][]dhcp.Record{}
	for key := range d.published {
		want[key] = nil
	}
	for _, addr := range slices.SortedFunc(maps.Keys(d.leases), netip.Addr.Compare) {
		r := d.leases[addr]
		holders := d.servedHolders(addr)
		if len(holders) == 0 || r.Identity == "" {
			continue
		}
		if askers := d.askers(r.Interface, addr); len(askers) > 0 && !slices.Contains(askers, r.Node) {
			r.Node = askers[0]
		}
		if pool := d.Ledger.Config().Pool(r.Pool); pool != nil && pool.DHCP != nil {
			r.UseNodeMAC = pool.DHCP.UseNodeMAC
		}
		r.Hostname = d.hostname(holders...)
		for _, a := range holders {
			want[a.Key] = append(want[a.Key], r)
		}
	}
	for _, r := range d.requests {
		key := r.claim.Account.Key
		want[key] = append(want[key], r.Record)
	}
	// What agents have written stays as it is.
	for key, records := range want {
		for i, r := range records {
			records[i] = d.withPublishedOutcome(key, r)
		}
	}
	return want
}

// withPublishedOutcome returns r with what agents have written in the version of r that a Service carries, if it carries one.
func (d *dhcpSource) withPublishedOutcome(key string, r dhcp.Record) dhcp.Record {
	for _, published := range d.published[key] {
		if published.Key == r.Key && published.Serial == r.Serial {
			return r.WithOutcome(published)
		}
	}
	return r
}
