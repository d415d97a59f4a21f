package ipam

import (
	"cmp"
	"fmt"
	"maps"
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

// request is a record that awaits its lease.
type request struct {
	dhcp.Record
	// claim is the one that the lease will answer. Its Service carries the record.
	claim *allocator.Claim
	// handOnAt is when another node gets to try.
	handOnAt time.Time
}

// requestKey is the same for all sharers, which have one request between them.
type requestKey struct {
	pool string
	// Key has the identity before any suffix.
	dhcp.Key
}

func (d *dhcpSource) keyOf(c *allocator.Claim) requestKey {
	return requestKey{c.Pool.Name, d.identify(c.Account, c.Pool.DHCP)}
}

// identify gives a Service that is made again the same identity. The key is zero while the cluster's name is unknown.
func (d *dhcpSource) identify(a *allocator.Account, settings *model.DHCP) dhcp.Key {
	const longestSharingKey = 253 // An annotation can be far longer than a condition.
	cluster, name := cmp.Or(settings.ClusterName, d.clusterID), a.Key
	switch key := a.SharingKey(); {
	case cluster == "":
		return dhcp.Key{}
	case len(key) > longestSharingKey:
		name = "/" + dhcp.Key{Identity: key}.MAC().String()
	case key != "":
		name = "/" + key
	}
	return dhcp.Key{Identity: cluster + "/" + name, Interface: settings.Interface}
}

// takenKeys has the record of each lease and request.
type takenKeys map[dhcp.Key]dhcp.Record

func (d *dhcpSource) takenKeys() takenKeys {
	taken := takenKeys{}
	for _, r := range d.leases {
		taken[r.Key] = r
	}
	for _, r := range d.requests {
		taken[r.Key] = r.Record
	}
	return taken
}

// unused adds a suffix to a key that is taken: an identity stays with its address, also after an edit of the sharing key.
// It reports false for the zero key, and while an ended lease with the key is still being taken off its Services.
func (taken takenKeys) unused(key dhcp.Key) (dhcp.Key, bool) {
	plain := key.Identity
	for n := 2; taken[key].Identity != "" && taken[key].Ended == ""; n++ {
		key.Identity = fmt.Sprintf("%s#%d", plain, n)
	}
	return key, plain != "" && taken[key].Ended == ""
}

// identifyTracked gives each record that Track made the identity which its Service would ask with.
func (d *dhcpSource) identifyTracked(now time.Time) {
	taken := d.takenKeys()
	for addr, r := range d.leases {
		if r.Identity != "" {
			continue
		}
		pool := cmp.Or(d.Ledger.Config().Pool(r.Pool), &model.Pool{}) // A lease outlives its pool.
		if key, ok := taken.unused(d.identify(d.Ledger.Holders(addr)[0], cmp.Or(pool.DHCP, &model.DHCP{}))); ok {
			r.Key, r.Serial = key, now.UnixMilli()
			d.leases[addr], taken[key] = r, r
		}
	}
}

// followClaims gives each open claim a request, and grants those whose request has got a lease.
func (d *dhcpSource) followClaims(now time.Time) {
	waiting := map[requestKey][]*allocator.Claim{}
	for _, c := range d.Ledger.Unanswered(allocator.DHCPSource) {
		key := d.keyOf(c)
		waiting[key] = append(waiting[key], c)
	}
	maps.DeleteFunc(d.requests, func(key requestKey, r *request) bool { return !slices.Contains(waiting[key], r.claim) })
	taken := d.takenKeys()
	for key, claims := range waiting {
		r := d.requests[key]
		if r == nil {
			unused, ok := taken.unused(key.Key)
			if !ok {
				continue
			}
			r = d.newRequest(now, claims[0], unused)
		}
		d.requests[key], taken[r.Key] = r, r.Record
		reported := r.Problem
		leased := d.advance(now, r)
		if leased {
			delete(d.requests, key)
		}
		if leased || r.Problem != reported {
			d.requeueClaims(claims)
		}
	}
}

func (d *dhcpSource) newRequest(now time.Time, c *allocator.Claim, key dhcp.Key) *request {
	r := dhcp.Record{Key: key, Serial: now.UnixMilli(), Pool: c.Pool.Name, Want: c.Want, Prefer: c.Preferred()}
	if addr, ok := marks.LeasedByKubeVIP(c.Account.Service); ok && !r.Prefer.IsValid() {
		r.Prefer = addr
	}
	for _, old := range d.published[c.Account.Key] {
		switch {
		case old.Key != r.Key:
		case old.Ended == "" && old.Pool == r.Pool && old.Want == r.Want:
			r = old.WithOutcome(dhcp.Record{}) // Go on with an earlier leader's request. Its outcome is news to this leader.
		default:
			r.Prefer, r.Serial = old.Lease.Addr, max(r.Serial, old.Serial+1)
		}
	}
	return &request{r, c, now.Add(firstHandOn)}
}

// advance reads what the agent has made of a request. If that is a lease which the Service can use, it grants the claim and reports true.
func (d *dhcpSource) advance(now time.Time, r *request) bool {
	c := r.claim
	r.Record = d.withPublishedOutcome(c.Account.Key, r.Record)
	r.Hostname, r.UseNodeMAC = d.hostname(c.Account), c.Pool.DHCP.UseNodeMAC
	switch addr := r.Lease.Addr; {
	case r.Ended != "":
		r.Record, r.Serial = r.WithOutcome(dhcp.Record{}), r.Serial+1
	case !r.Bound():
	case d.leases[addr].Key == r.Key:
		return true // The status shows the address already, so the Ledger adopts it.
	case d.Ledger.MayTake(c.Pool, addr, r.Want.IsValid()):
		r.Problem = ""
		d.leases[addr] = r.Record
		d.Ledger.Grant(now, c, addr)
		d.Changed()
		return true
	default:
		r.Problem = fmt.Sprintf("the DHCP server %s gave %s, for which the cluster has another use: take it out of the server's range", r.Lease.Server, addr)
	}
	d.chooseNode(now, r)
	return false
}

// chooseNode hands a request on to the next node, if its own is gone or has had its time.
func (d *dhcpSource) chooseNode(now time.Time, r *request) {
	askers := d.askers(r.Interface, r.Lease.Addr)
	if r.Node == "" {
		r.Node = d.lastAnswered(r.Interface)
	}
	if at := slices.Index(askers, r.Node); len(askers) > 0 && (at < 0 || now.After(r.handOnAt)) {
		r.Node = askers[(at+1)%len(askers)]
		r.handOnAt = now.Add(min(max(firstHandOn, now.Sub(time.UnixMilli(r.Serial))), time.Hour))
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
