package read

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

func (c *builder) readIPAddressPool(o *mlb.IPAddressPool) model.Versions[model.Pool] {
	v := readMetalLBObject(c, kinds.IPAddressPools, o, o.Spec, func(k *checker, s *mlb.IPAddressPoolSpec) *model.Pool {
		p := k.metalLBPool(&o.ObjectMeta, s.Addresses, s.AutoAssign)
		p.SkipEdgeOctets = ptr.Deref(s.AvoidBuggyIPs, false)
		p.Limit = k.limit(s.ServiceAllocation, c.Objects.MetalLB.Namespaces)
		return p
	})
	if v.LastGood != nil {
		c.advertise(v.LastGood, o.Labels)
	}
	if p := v.Current; p != nil {
		c.Problems = append(c.Problems, c.advertise(p, o.Labels)...)
		if p.Type == model.TypeNone {
			c.Problems = append(c.Problems, model.Warningf(p.Object, model.ReasonNoEffect, "metadata.name", "create an L2Advertisement or a BGPAdvertisement for it",
				"no advertisement covers %q, so its addresses are handed out but not announced", p.Name))
		}
	}
	return v
}

func (c *builder) readAddressPool(o *mlb.AddressPool) model.Versions[model.Pool] {
	return readMetalLBObject(c, kinds.AddressPools, o, o.Spec, func(k *checker, s *mlb.AddressPoolSpec) *model.Pool {
		p := k.metalLBPool(&o.ObjectMeta, s.Addresses, s.AutoAssign)
		switch s.Protocol {
		case mlb.ProtocolLayer2:
			p.Type, p.Local = model.TypeLocal, []model.LocalRule{{AnySubnet: true}}
			if len(s.BGPAdvertisements) > 0 {
				k.fail("spec.bgpAdvertisements", `remove it, or set protocol to "bgp"`, `it is set, but protocol is "layer2"`)
			}
		case mlb.ProtocolBGP:
			p.Type, p.Routes = model.TypeRemote, c.ownRoutes(k, p, s)
		default:
			k.fail("spec.protocol", `write "layer2" or "bgp"`, "%s is not a protocol", safetext.Quote(s.Protocol))
		}
		return p
	})
}

func (c *builder) ownRoutes(k *checker, p *model.Pool, s *mlb.AddressPoolSpec) []model.RouteRule {
	if len(s.BGPAdvertisements) == 0 {
		return []model.RouteRule{{Bits4: 32, Bits6: 128}}
	}
	var rules []model.RouteRule
	s.BGPAdvertisements = slices.Clone(s.BGPAdvertisements)
	for i := range s.BGPAdvertisements {
		path := fmt.Sprintf("spec.bgpAdvertisements[%d]", i)
		rule := k.routeRule(path, &s.BGPAdvertisements[i], c.aliases)
		if k.ok() {
			k.checkAggregate(path, rule, p)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (k *checker) metalLBPool(meta *metav1.ObjectMeta, addresses []string, autoAssign *bool) *model.Pool {
	p := &model.Pool{
		Name: meta.Name, Object: k.object, Created: meta.CreationTimestamp.Time,
		Auto: ptr.Deref(autoAssign, true), LooseSharing: true, NeedsEndpoint: true, RecordAs: marks.AnnotationMetalLBPool,
	}
	if len(addresses) == 0 {
		k.fail("spec.addresses", "add an entry such as 192.0.2.10-192.0.2.20", "the pool is empty")
	}
	if !k.fits("spec.addresses", "split the pool", len(addresses), maxRanges) {
		return p
	}
	for field, text := range entries("spec.addresses", addresses) {
		if r, err := parseRange(text, wholeBlock); k.check(field, err) {
			r.Field, r.Bits = field, r.First.BitLen()
			p.Ranges = append(p.Ranges, r)
		}
	}
	k.checkDisjoint(p.Ranges)
	return p
}

func (k *checker) limit(spec *mlb.ServiceAllocation, namespaces []*corev1.Namespace) *model.Limit {
	if spec == nil {
		return nil
	}
	const path = "spec.serviceAllocation"
	l := &model.Limit{
		Priority: int(min(max(spec.Priority, 0), math.MaxInt32-1)),
		Services: k.selectors(path+".serviceSelectors", spec.ServiceSelectors),
	}
	if spec.Priority < 0 {
		k.warn(path+".priority", "write 1 for the pool to try first", "%d is negative, and counts as no priority", spec.Priority)
	}
	if len(spec.Namespaces)+len(spec.NamespaceSelectors) == 0 {
		return l
	}
	// Selectors that match nothing admit nobody. In MetalLB they open the pool to all.
	l.Namespaces = map[string]bool{}
	for _, name := range spec.Namespaces {
		l.Namespaces[name] = true
	}
	if selectors := k.selectors(path+".namespaceSelectors", spec.NamespaceSelectors); len(selectors) > 0 {
		for _, ns := range namespaces {
			if selectors.Match(ns.Labels) {
				l.Namespaces[ns.Name] = true
			}
		}
	}
	return l
}

// formerMetalLBPool returns the rules for an address that has left its MetalLB pool, or nil if svc had
// no such pool. The rules are those of the pool if it only shrank, else of the advertisements that remain.
func (c *builder) formerMetalLBPool(svc *corev1.Service) *model.Pool {
	name := svc.Annotations[marks.AnnotationMetalLBPool]
	if name == "" {
		return nil
	}
	if p := c.Pool(name); p != nil && p.RecordAs == marks.AnnotationMetalLBPool {
		return p
	}
	p := &model.Pool{Name: name, NeedsEndpoint: true}
	c.advertise(p, nil)
	if p.Type != model.TypeNone {
		return p
	}
	switch svc.Annotations[marks.AnnotationPoolType] {
	case model.TypeLocal:
		p.Local = []model.LocalRule{{AnySubnet: true}}
	case model.TypeRemote:
		p.Routes = []model.RouteRule{{}}
	}
	return p
}
