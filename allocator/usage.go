package allocator

import (
	"maps"
	"math"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"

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

// unusable counts the free addresses of r that are reserved.
func (l *Ledger) unusable(pool *model.Pool, r *model.Range) (n int64) {
	candidates := slices.Collect(maps.Keys(l.net.owners))
	for subnet := range l.net.localSubnets(pool, r) {
		candidates = append(candidates, edgesOf(subnet)...)
	}
	if pool.SkipEdgeOctets && r.First.Is4() {
		for block := netip.PrefixFrom(r.First, 24).Masked(); !r.Last.Less(block.Addr()); block = netip.PrefixFrom(netipx.PrefixLastIP(block).Next(), 24) {
			candidates = append(candidates, edgesOf(block)...)
			if !netipx.PrefixLastIP(block).Less(r.Last) {
				break
			}
		}
	}
	slices.SortFunc(candidates, netip.Addr.Compare)
	for _, addr := range slices.Compact(candidates) {
		if r.Contains(addr) && !l.taken.has(addr) {
			n++
		}
	}
	return n
}

// Trouble says why a valid pool does not work. Its Reason is empty if the pool works.
func (l *Ledger) Trouble(pool *model.Pool) model.Problem {
	if source := l.sources[pool.Name]; source != nil && pool.External() {
		return source.Trouble()
	}
	dead := slices.DeleteFunc(slices.Clone(pool.Ranges), func(r model.Range) bool { return !l.net.noNodeInSubnet(pool, r.First) })
	// A multi-pool group is meant to list subnets that have no node yet.
	if len(dead) == 0 || (pool.MultiPool && len(dead) < len(pool.Ranges)) {
		return model.Problem{}
	}
	return model.Reasonf(reasonNoNodeInSubnet, "%s: no node has a subnet that contains %s; correct the range, "+
		"add its interface to the LBNodeAgent, or use spec.remote for routed addresses", dead[0].Field, dead[0])
}
