package allocator

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/model"
)

// Usage counts one family of one pool.
type Usage struct {
	Used int64
	// Size leaves out the addresses that are never handed out. It is nil if unknown.
	Size *big.Int
}

// Free counts the free addresses. It is capped at the largest int64, and nil if unknown.
func (u Usage) Free() *int64 {
	if u.Size == nil {
		return nil
	}
	if n := new(big.Int).Sub(u.Size, big.NewInt(u.Used)); n.IsInt64() {
		return new(n.Int64())
	}
	return new(int64(math.MaxInt64))
}

// Usage counts the addresses of one family of pool.
func (l *Ledger) Usage(pool *model.Pool, family corev1.IPFamily) Usage {
	if pool.OnNodes != nil {
		return Usage{Used: l.nodeAddressesInUse(pool, family)}
	}
	var u Usage
	if pool.External() {
		for addr, holders := range l.holders {
			if model.FamilyOf(addr) == family && l.poolOf(holders[0], addr) == pool {
				u.Used++
			}
		}
		return u
	}
	u.Size = new(big.Int)
	for _, r := range rangesOf(pool, family) {
		u.Used += l.taken.count(*r)
		u.Size.Add(u.Size, r.Size()).Sub(u.Size, big.NewInt(l.unusable(pool, r)))
	}
	return u
}

// unusable counts the free addresses of r that are never chosen.
func (l *Ledger) unusable(pool *model.Pool, r *model.Range) (n int64) {
	candidates := slices.Collect(maps.Keys(l.net.owners))
	for _, more := range []iter.Seq[netip.Addr]{maps.Keys(l.net.infrastructure), maps.Keys(l.externalIPs), maps.Keys(l.foreign)} {
		candidates = slices.AppendSeq(candidates, more)
	}
	for subnet := range l.net.localSubnets(pool, r) {
		candidates = append(candidates, base.Edges(subnet)...)
	}
	if pool.SkipEdgeOctets && r.First.Is4() {
		for addr := r.First; r.Contains(addr); {
			edges := base.Edges(netip.PrefixFrom(addr, 24))
			candidates, addr = append(candidates, edges...), edges[1].Next()
		}
	}
	slices.SortFunc(candidates, netip.Addr.Compare)
	for _, addr := range slices.Compact(candidates) {
		if r.Contains(addr) && len(l.holders[addr]) == 0 {
			n++
		}
	}
	return n
}

// reasonNoUsableAddress is the Trouble of a pool whose addresses of one family are all someone else's.
const reasonNoUsableAddress = "NoUsableAddress"

// useless returns a Problem if pool has ranges of a family, but no address in them that any Service could get.
func (l *Ledger) useless(pool *model.Pool, family corev1.IPFamily) *base.Problem {
	const listed = 3
	var causes []string
	ranges := rangesOf(pool, family)
	for _, r := range ranges {
		for addr := r.First; r.Contains(addr); addr = addr.Next() {
			why := l.neverChosen(pool, r, addr)
			if why == "" || slices.ContainsFunc(l.holders[addr], func(a *Account) bool { return slices.Contains(a.ours, addr) && l.forbidden(a, addr) == "" }) {
				return nil
			}
			causes = append(causes, addr.String()+" is "+why)
		}
	}
	if len(causes) == 0 {
		return nil
	}
	if len(causes) > listed {
		causes = append(causes[:listed], "and so on")
	}
	return new(base.Problemf("give the pool addresses that nothing else uses", "pool %q has no %s address that a Service can have: %s",
		pool.Name, family, strings.Join(causes, ", ")).At(ranges[0].Field))
}

// Trouble says why a valid pool does not work. Its Reason is empty if the pool works.
func (l *Ledger) Trouble(pool *model.Pool) model.Problem {
	if source := l.sources[sourceName(pool)]; source != nil && pool.External() {
		return source.Trouble(pool)
	}
	unusable := cmp.Or(l.useless(pool, corev1.IPv4Protocol), l.useless(pool, corev1.IPv6Protocol))
	if pool.OnNodes != nil {
		unusable = l.nodesTrouble(pool)
	}
	if unusable != nil {
		return model.Problem{Reason: reasonNoUsableAddress, Problem: *unusable}
	}
	dead := base.Filter(pool.Ranges, func(r model.Range) bool { return l.net.noNodeInSubnet(pool, r.First) })
	// A multi-pool group is meant to list subnets that have no node yet.
	if len(dead) == 0 || (pool.MultiPool && len(dead) < len(pool.Ranges)) {
		return model.Problem{}
	}
	return model.Reasonf(reasonNoNodeInSubnet, "%s: no node has a subnet that contains %s; correct the range, "+
		"add its interface to the LBNodeAgent, or use spec.remote for routed addresses", dead[0].Field, dead[0])
}
