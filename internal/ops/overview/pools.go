package overview

import (
	"cmp"
	"math/big"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// Pools lists the ranges in force, and what is wrong with the configuration.
type Pools struct {
	Ranges   []Range   `json:"ranges"`
	Problems []Finding `json:"problems"`
}

// Range is one range of a pool, or the whole of a NetBox pool.
type Range struct {
	Pool   string          `json:"serviceGroup"`
	Type   string          `json:"type"`
	Range  string          `json:"range"`
	Subnet netip.Prefix    `json:"subnet,omitzero"`
	Family corev1.IPFamily `json:"family,omitempty"`
	// Size and Available count the range as written. They are nil for NetBox.
	Size      *big.Int `json:"size,omitempty"`
	Used      int      `json:"used"`
	Available *big.Int `json:"available,omitempty"`
	// Services has one entry for each Service on each address.
	Services []Use `json:"services"`
}

// Use is a Service on an address.
type Use struct {
	IP      netip.Addr `json:"ip"`
	Service string     `json:"service"`
}

// Percent returns how much of the range is used, or -1 if that is unknown.
func (r Range) Percent() float64 {
	if r.Size == nil {
		return -1
	}
	size, _ := r.Size.Float64()
	return 100 * float64(r.Used) / size
}

// Pools reports on every pool.
func (s *Snapshot) Pools() Pools {
	uses := map[*model.Pool][]Use{}
	for _, svc := range s.services {
		grant := marks.ReadNodeGrant(svc)
		for _, addr := range marks.StatusAddresses(svc) {
			pool := s.Config.PoolOf(svc, addr)
			if grant != nil {
				pool = s.Config.Pool(grant.Pool)
			}
			uses[pool] = append(uses[pool], Use{addr, kube.Key(svc)})
		}
	}
	out := Pools{[]Range{}, []Finding{}}
	for _, pool := range s.Config.Pools {
		base.Sort(uses[pool], func(a, b Use) int { return a.IP.Compare(b.IP) })
		switch {
		case pool.DHCP != nil:
			out.Ranges = append(out.Ranges, Range{Pool: pool.Name, Type: "dhcp", Range: "on " + pool.DHCP.Link()}.withUses(uses[pool]))
		case pool.NetBox != nil:
			out.Ranges = append(out.Ranges, Range{Pool: pool.Name, Type: "netbox", Range: "tenant " + pool.NetBox.Tenant}.withUses(uses[pool]))
		case pool.OnNodes != nil:
			out.Ranges = append(out.Ranges, Range{Pool: pool.Name, Type: pool.Type, Range: cmp.Or(pool.OnNodes.Nodes.String(), "every node")}.withUses(uses[pool]))
		}
		for _, r := range pool.Ranges {
			inside := base.Filter(uses[pool], func(u Use) bool { return r.Contains(u.IP) })
			out.Ranges = append(out.Ranges, Range{
				Pool: pool.Name, Type: pool.Type, Range: r.String(), Subnet: r.Subnet, Family: model.FamilyOf(r.First), Size: r.Size(),
			}.withUses(inside))
		}
		out.Problems = append(out.Problems, s.poolProblems(pool)...)
	}
	for _, p := range s.Config.Problems {
		if !p.Warning {
			out.Problems = append(out.Problems, finding(p.Reason, p.Fix, "%s, %s: %s", model.Describe(p.Object), p.Field, p.Message))
		}
	}
	return out
}

// withUses returns the range with its uses, which must be in address order, and their counts.
func (r Range) withUses(uses []Use) Range {
	r.Services = append([]Use{}, uses...)
	r.Used = len(slices.CompactFunc(slices.Clone(uses), func(a, b Use) bool { return a.IP == b.IP }))
	if r.Size != nil {
		r.Available = new(big.Int).Sub(r.Size, big.NewInt(int64(r.Used)))
	}
	return r
}

// poolProblems returns the fault that the controller reports in the status of a valid group, such as that NetBox is down.
func (s *Snapshot) poolProblems(pool *model.Pool) []Finding {
	for _, sg := range s.groups {
		ready := meta.FindStatusCondition(sg.Status.Conditions, "Ready")
		if sg.UID == pool.Object.UID && !pool.Stale && ready != nil && ready.Status == metav1.ConditionFalse && ready.ObservedGeneration == sg.Generation {
			return []Finding{finding(ready.Reason, "", "%s: %s", model.Describe(pool.Object), ready.Message)}
		}
	}
	return nil
}
