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

// usage counts one family of one pool.
type usage struct {
	used int64
	// size leaves out the addresses that are never handed out. It is nil if unknown.
	size *big.Int
}

// free is capped at the largest int64, and nil if unknown.
func (u usage) free() *int64 {
	if u.size == nil {
		return nil
	}
	if n := new(big.Int).Sub(u.size, big.NewInt(u.used)); n.IsInt64() {
		return new(n.Int64())
	}
	return new(int64(math.MaxInt64))
}

func (l *ledger) usage(pool *model.Pool, family corev1.IPFamily) usage {
	var u usage
	if pool.NetBox != nil {
		for addr, holders := range l.holders {
			if model.FamilyOf(addr) == family && l.poolOf(holders[0], addr) == pool {
				u.used++
			}
		}
		return u
	}
	u.size = new(big.Int)
	for _, r := range rangesOf(pool, family) {
		u.used += l.taken.count(*r)
		u.size.Add(u.size, r.Size()).Sub(u.size, big.NewInt(l.unusable(pool, r)))
	}
	return u
}

// unusable counts the free addresses of r that are reserved.
func (l *ledger) unusable(pool *model.Pool, r *model.Range) (n int64) {
	suspects := slices.Collect(maps.Keys(l.net.owners))
	for subnet := range l.net.localSubnets(pool, r) {
		suspects = append(suspects, edgesOf(subnet)...)
	}
	if pool.SkipEdgeOctets && r.First.Is4() {
		for block := netip.PrefixFrom(r.First, 24).Masked(); !r.Last.Less(block.Addr()); block = netip.PrefixFrom(netipx.PrefixLastIP(block).Next(), 24) {
			suspects = append(suspects, edgesOf(block)...)
			if !netipx.PrefixLastIP(block).Less(r.Last) {
				break
			}
		}
	}
	slices.SortFunc(suspects, netip.Addr.Compare)
	for _, addr := range slices.Compact(suspects) {
		if r.Contains(addr) && !l.taken.has(addr) {
			n++
		}
	}
	return n
}
