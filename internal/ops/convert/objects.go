package convert

import (
	"net/netip"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/model"
)

// MaxRanges is the most ranges that a new ServiceGroup is given.
const MaxRanges = 1000

// NewServiceGroup returns a ServiceGroup with an empty spec.
func NewServiceGroup(namespace, name string) *purelbv2.ServiceGroup {
	return &purelbv2.ServiceGroup{TypeMeta: metav1.TypeMeta{APIVersion: v2, Kind: "ServiceGroup"}, ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace}}
}

// NewLBNodeAgent returns the LBNodeAgent for all nodes.
func NewLBNodeAgent(namespace string, settings purelbv2.AgentSettings) *purelbv2.LBNodeAgent {
	return &purelbv2.LBNodeAgent{
		TypeMeta:   metav1.TypeMeta{APIVersion: v2, Kind: "LBNodeAgent"},
		ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: namespace},
		Spec:       purelbv2.LBNodeAgentSpec{Local: &settings},
	}
}

// NewBGPConfiguration returns a BGPConfiguration that learns no routes. Neither MetalLB nor kube-vip does, so they
// never pass one router's routes on to another.
func NewBGPConfiguration(namespace string, spec bgpv1.BGPConfigurationSpec) *bgpv1.BGPConfiguration {
	spec.Global.ApplyPolicy = &bgpv1.ApplyPolicy{ImportPolicy: &bgpv1.PolicyAssignment{DefaultAction: "reject"}}
	return &bgpv1.BGPConfiguration{
		TypeMeta:   metav1.TypeMeta{APIVersion: bgpv1.APIVersion, Kind: "BGPConfiguration"},
		ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: namespace},
		Spec:       spec,
	}
}

// Pools lists the entries that each range becomes, under the range's family.
func Pools(ranges []model.Range, entries func(model.Range) []purelbv2.AddressPool) (spec purelbv2.PoolsSpec) {
	for _, r := range ranges {
		if r.First.Is4() {
			spec.V4Pools = append(spec.V4Pools, entries(r)...)
		} else {
			spec.V6Pools = append(spec.V6Pools, entries(r)...)
		}
	}
	return spec
}

// RangesOf returns the addresses in a set that was built from valid ranges.
func RangesOf(builder *netipx.IPSetBuilder) []model.Range {
	set, _ := builder.IPSet() // It fails only on an invalid range.
	return base.Map(set.Ranges(), func(r netipx.IPRange) model.Range { return model.Range{First: r.From(), Last: r.To()} })
}

// WithoutEdgeOctets cuts the IPv4 addresses that end in .0 or .255 out of ranges. It reports
// false if that leaves too many ranges, or none.
func WithoutEdgeOctets(ranges []model.Range) (cut []model.Range, ok bool) {
	for _, r := range ranges {
		if r.First.Is6() {
			cut = append(cut, r)
			continue
		}
		for next := r.First; r.Contains(next) && len(cut) <= MaxRanges; {
			block := netip.PrefixFrom(next, 24).Masked()
			piece := model.Range{First: block.Addr().Next(), Last: netipx.PrefixLastIP(block).Prev(), Field: r.Field}
			if piece.First.Less(r.First) {
				piece.First = r.First
			}
			if r.Last.Less(piece.Last) {
				piece.Last = r.Last
			}
			if !piece.Last.Less(piece.First) {
				cut = append(cut, piece)
			}
			next = netipx.PrefixLastIP(block).Next()
		}
	}
	return cut, len(cut) > 0 && len(cut) <= MaxRanges
}
