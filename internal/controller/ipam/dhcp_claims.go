package ipam

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"purelb/allocator"
	"purelb/dhcp"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// firstHandOn is how long a node gets to obtain a lease before the next tries: it may be cut off from the
// server, or run an earlier release. Each later node gets as long as all before it together.
const firstHandOn = 30 * time.Second

// followClaims gives each open claim a request, and grants those whose request has got a lease.
func (d *dhcpSource) followClaims(now time.Time) {
	before := d.requests
	d.requests = map[*allocator.Claim]*request{}
	taken := map[dhcp.Key]dhcp.Record{}
	for _, r := range d.leases {
		taken[r.Key] = r
	}
	for _, pool := range d.Ledger.Config().Pools {
		if pool.DHCP == nil {
			continue
		}
		cluster := cmp.Or(pool.DHCP.ClusterName, d.clusterID)
		byIdentity := map[dhcp.Key]*request{}
		for _, c := range d.Ledger.Unanswered(allocator.DHCPSource) {
			if c.Pool.Name != pool.Name {
				continue
			}
			if cluster == "" {
				if d.readID.err != nil && d.readID.failures == 1 {
					d.Requeue(c.Account)
				}
				continue
			}
			base := dhcp.Key{Identity: identityOf(cluster, c.Account), Interface: pool.DHCP.Interface}
			r, told := byIdentity[base], cmp.Or(before[c], &request{})
			problem := told.Problem
			if r == nil {
				if r = told; r.owner != c.Account || r.base != base {
					r = d.newRequest(now, pool, c, base, taken)
				}
				if r == nil {
					continue
				}
				byIdentity[base], taken[r.Key] = r, r.Record
				d.advance(now, pool, c, r)
			} else {
				r = &request{Record: r.Record} // A copy without an owner, to pass on what becomes of it.
			}
			if _, granted := d.leases[r.Lease.Addr]; granted && r.Problem == "" || r.Problem != problem {
				d.Requeue(c.Account)
			}
			if !r.Bound() || r.Problem != "" {
				d.requests[c] = r
			}
		}
	}
}

// identityOf is the same for all sharers, and for a Service that is made again.
func identityOf(cluster string, a *allocator.Account) string {
	if key := a.SharingKey(); key != "" {
		const longest = 253 // An annotation can be far longer than a condition.
		if len(key) > longest {
			key = dhcp.Key{Identity: key}.MAC().String()
		}
		return cluster + "//" + key
	}
	return cluster + "/" + a.Key
}

// newRequest returns nil while the lease that the claim replaces is still being taken off its Services.
func (d *dhcpSource) newRequest(now time.Time, pool *model.Pool, c *allocator.Claim, base dhcp.Key, taken map[dhcp.Key]dhcp.Record) *request {
	r := &request{Record: dhcp.Record{Key: base, Serial: now.UnixMilli(), Pool: pool.Name, Want: c.Want}, owner: c.Account, base: base}
	// An identity stays with its address, also after an edit of the sharing key.
	for n := 2; taken[r.Key].Key == r.Key; n++ {
		if taken[r.Key].Ended != "" {
			return nil
		}
		r.Identity = fmt.Sprintf("%s#%d", base.Identity, n)
	}
	if addr, ok := c.Preferred(); ok {
		r.Prefer = addr
	} else if addr, ok := marks.LeasedByKubeVIP(c.Account.Service); ok {
		r.Prefer = addr
	}
	for _, old := range d.published[c.Account.Key] {
		switch {
		case old.Key != r.Key:
		case old.Ended == "" && old.Pool == r.Pool && old.Want == r.Want:
			r.Record = old // An earlier leader's.
		default:
			r.Prefer, r.Serial = old.Lease.Addr, max(r.Serial, old.Serial+1)
		}
	}
	r.handOnAt = now.Add(firstHandOn)
	return r
}

// advance reads what the agent has made of a request, and grants the claim if that is a lease.
func (d *dhcpSource) advance(now time.Time, pool *model.Pool, c *allocator.Claim, r *request) {
	if published, ok := d.publishedAs(c.Account.Key, r.Record); ok {
		r.Record = r.WithOutcome(published)
	}
	r.Hostname, r.UseNodeMAC = d.hostname(c.Account), pool.DHCP.UseNodeMAC
	switch addr := r.Lease.Addr; {
	case r.Ended != "":
		r.Record, r.Serial = r.WithOutcome(dhcp.Record{}), r.Serial+1
	case r.Bound() && d.leases[addr].Key == r.Key: // The status showed it already, so the Ledger adopts it.
	case r.Bound() && d.Ledger.MayTake(pool, addr, r.Want.IsValid()):
		r.Problem = ""
		d.leases[addr] = r.Record
		d.Ledger.Grant(now, c, addr)
		d.Changed()
	case r.Bound():
		r.Problem = fmt.Sprintf("the DHCP server %s gave %s, for which the cluster has another use: take it out of the server's range", r.Lease.Server, addr)
	default:
		askers := d.askers(r.Interface, netip.Addr{})
		if r.Node == "" {
			r.Node = d.lastAnswered(r.Interface)
		}
		if at := slices.Index(askers, r.Node); len(askers) > 0 && (at < 0 || now.After(r.handOnAt)) {
			r.Node = askers[(at+1)%len(askers)]
			r.handOnAt = now.Add(min(max(firstHandOn, now.Sub(time.UnixMilli(r.Serial))), time.Hour))
		}
	}
}

// lastAnswered names the node that has most recently heard from a link's server, if any. It is the best one to ask,
// since a dead node's Lease looks alive for a while.
func (d *dhcpSource) lastAnswered(link string) string {
	var last dhcp.Lease
	for _, r := range d.leases {
		if r.Interface == link && r.Lease.Version > last.Version {
			last = r.Lease
		}
	}
	return last.By
}

// hostname returns the name that the oldest of the sharers asks for, or else NAME-NAMESPACE of the oldest. It is
// never a node's, whose DNS entry or reservation the server would hand over.
func (d *dhcpSource) hostname(sharers ...*allocator.Account) string {
	slices.SortFunc(sharers, func(a, b *allocator.Account) int {
		return cmp.Or(a.Service.CreationTimestamp.Compare(b.Service.CreationTimestamp.Time), cmp.Compare(a.Key, b.Key))
	})
	name := sharers[0].Service.Name + "-" + sharers[0].Service.Namespace
	name = strings.TrimRight(name[:min(len(name), 63)], "-")
	for _, a := range slices.Backward(sharers) {
		asked, _ := marks.DHCPHostname(a.Service) // marks.CheckService reports a bad one.
		name = cmp.Or(asked, name)
	}
	if d.nodeNames[name] {
		return ""
	}
	return name
}
