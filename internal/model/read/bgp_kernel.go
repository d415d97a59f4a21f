package read

import (
	"cmp"
	"math"
	"path"
	"time"

	"k8s.io/utils/ptr"

	"purelb/bgp"
	"purelb/crds/bgpv1"
	"purelb/internal/base/safetext"
	"purelb/internal/model"
)

func (r *bgpReader) netlinkImport(b *model.BGP, in *bgpv1.NetlinkImport) {
	if in == nil {
		return
	}
	b.ImportRemote = false
	switch {
	case in.Enabled == nil:
		r.warn("spec.netlinkImport.enabled", "set it to true or false, or remove netlinkImport", "it is not set, so nothing is advertised")
	case !*in.Enabled:
	case in.Vrf != "":
		r.warn("spec.netlinkImport.vrf", "remove it", "VRFs are not supported, so nothing is imported into %s or advertised", safetext.Quote(in.Vrf))
	default:
		b.ImportRemote = len(in.InterfaceList) == 0
		for field, glob := range boundedEntries(r.checker, "spec.netlinkImport.interfaceList", in.InterfaceList) {
			if _, err := path.Match(glob, ""); err != nil || glob == "" {
				r.fail(field, "write a name such as kube-lb0, or a glob such as eth*", "%s is not an interface pattern", safetext.Quote(glob))
			}
			b.Import = append(b.Import, glob)
		}
	}
}

func (r *bgpReader) netlinkExport(in *bgpv1.NetlinkExport) *bgp.Export {
	if in == nil || !in.Enabled {
		return nil
	}
	const (
		field     = "spec.netlinkExport"
		mainTable = 254
		protoBGP  = 186
	)
	out := &bgp.Export{
		Dampening: time.Duration(r.inRange(field+".dampeningInterval", cmp.Or(in.DampeningInterval, 100), 1, math.MaxUint32)) * time.Millisecond,
		Protocol:  int(r.inRange(field+".routeProtocol", cmp.Or(int64(in.RouteProtocol), protoBGP), 1, math.MaxUint8)),
	}
	rules := in.Rules
	if len(rules) == 0 {
		rules = []bgpv1.ExportRule{{Name: "all"}}
	}
	for field, raw := range boundedEntries(r.checker, field+".rules", rules) {
		rule := bgp.ExportRule{
			Name:            raw.Name,
			Table:           int(r.inRange(field+".tableId", cmp.Or(int64(raw.TableID), mainTable), 1, math.MaxInt32)),
			Metric:          uint32(r.inRange(field+".metric", cmp.Or(raw.Metric, 20), 1, math.MaxUint32)),
			ValidateNextHop: ptr.Deref(raw.ValidateNexthop, true),
		}
		for field, text := range boundedEntries(r.checker, field+".communityList", raw.CommunityList) {
			rule.Communities = append(rule.Communities, r.community(field, text, 2))
		}
		for field, text := range boundedEntries(r.checker, field+".largeCommunityList", raw.LargeCommunityList) {
			rule.Communities = append(rule.Communities, r.community(field, text, 3))
		}
		if raw.Vrf != "" {
			r.warn(field+".vrf", "give the VRF's table as tableId instead", "VRFs are not supported, so the rule for %s is left out", safetext.Quote(raw.Vrf))
			continue
		}
		out.Rules = append(out.Rules, rule)
	}
	return out
}
