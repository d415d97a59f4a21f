package metallbconfig

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"purelb/crds/kaasv1alpha1"
	"purelb/crds/metallbv1beta1"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

const (
	// targetNamespace is where a target cluster gets its objects.
	targetNamespace = "metallb-system"

	ownerAnnotation = marks.AnnotationPropagatedBy
)

// An object is a MetalLB object of any propagated kind. Its spec stays
// undecoded, so that one code path serves every kind.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec json.RawMessage `json:"spec,omitempty"`
}

func (o *object) String() string { return o.Kind + " " + targetNamespace + "/" + o.Name }

func (o *object) owner() string { return o.Annotations[ownerAnnotation] }

// render turns templates into the objects that the target should have. Pools
// come before the advertisements that name them.
func render(templates kaasv1alpha1.Objects, owner string) (objects []*object) {
	add := func(kind string, meta kaasv1alpha1.TemplateMeta, value any) {
		spec, _ := json.Marshal(value) // What was decoded from JSON encodes.
		objects = append(objects, &object{
			TypeMeta: metav1.TypeMeta{APIVersion: metallbv1beta1.APIVersion, Kind: kind},
			ObjectMeta: metav1.ObjectMeta{
				Name: meta.Name, Namespace: targetNamespace, Labels: meta.Labels,
				Annotations: map[string]string{ownerAnnotation: owner},
			},
			Spec: spec,
		})
	}
	for _, t := range templates.AddressPools {
		add(kindAddressPool, t.TemplateMeta, t.Spec)
	}
	for _, t := range templates.IPAddressPools {
		add(kindIPAddressPool, t.TemplateMeta, t.Spec)
	}
	for _, t := range templates.L2Advertisements {
		add(kindL2Advertisement, t.TemplateMeta, ptr.Deref(t.Spec, metallbv1beta1.L2AdvertisementSpec{}))
	}
	return objects
}

const (
	kindAddressPool     = "AddressPool"
	kindIPAddressPool   = "IPAddressPool"
	kindL2Advertisement = "L2Advertisement"
)

// sameSpec compares two specs of one kind by meaning. The target's CRD may
// fill in defaults, and those must not look like drift.
func sameSpec(kind string, a, b json.RawMessage) bool {
	switch kind {
	case kindAddressPool:
		return equalAfter(a, b, func(s *metallbv1beta1.AddressPoolSpec) {
			s.AutoAssign = cmp.Or(s.AutoAssign, new(true))
			for i, a := range s.BGPAdvertisements {
				s.BGPAdvertisements[i].AggregationLength = cmp.Or(a.AggregationLength, new(int64(32)))
				s.BGPAdvertisements[i].AggregationLengthV6 = cmp.Or(a.AggregationLengthV6, new(int64(128)))
			}
		})
	case kindIPAddressPool:
		return equalAfter(a, b, func(s *metallbv1beta1.IPAddressPoolSpec) {
			s.AutoAssign = cmp.Or(s.AutoAssign, new(true))
			s.AvoidBuggyIPs = cmp.Or(s.AvoidBuggyIPs, new(false))
		})
	default:
		return equalAfter(a, b, func(*metallbv1beta1.L2AdvertisementSpec) {})
	}
}

func equalAfter[S any](a, b json.RawMessage, applyDefaults func(*S)) bool {
	var specs [2]S
	for i, raw := range []json.RawMessage{a, b} {
		if len(raw) > 0 && json.Unmarshal(raw, &specs[i]) != nil {
			return false
		}
		applyDefaults(&specs[i])
	}
	return equality.Semantic.DeepEqual(specs[0], specs[1]) // An empty list equals a missing one.
}

// A plan is what it takes to make a target match a config.
type plan struct {
	// write holds the objects to create, which have no resourceVersion, and
	// those to update.
	write []*object
	prune []*object
	// taken holds the target's objects that have a name we need and are not ours.
	taken []*object
}

// diff plans the changes that turn have into want, for the config named owner.
//
// An object that an earlier config for the same cluster made is adopted when
// want has its name, but is never pruned: otherwise deleting one of two rival
// configs would let the other take the cluster's addresses down.
func diff(want, have []*object, owner string) plan {
	var p plan
	rest := slices.Clone(have)
	for _, w := range want {
		i := slices.IndexFunc(rest, func(h *object) bool { return h.Kind == w.Kind && h.Name == w.Name })
		if i < 0 {
			p.write = append(p.write, w)
			continue
		}
		h := rest[i]
		rest = slices.Delete(rest, i, i+1)
		switch {
		case path.Dir(h.owner()) != path.Dir(owner):
			p.taken = append(p.taken, h)
		case h.owner() != owner || !maps.Equal(h.Labels, w.Labels) || !sameSpec(w.Kind, h.Spec, w.Spec):
			p.write = append(p.write, overlay(h, w))
		}
	}
	// Backwards, so that an advertisement goes before its pool.
	for _, h := range slices.Backward(rest) {
		if h.owner() == owner && h.DeletionTimestamp == nil {
			p.prune = append(p.prune, h)
		}
	}
	return p
}

// overlapsOthers reports whether pool shares addresses with an object that owner will not remove or change.
func overlapsOthers(pool *object, have []*object, owner string) bool {
	return overlapsAny(pool, slices.DeleteFunc(slices.Clone(have), func(h *object) bool {
		return h.owner() == owner || h.Kind == pool.Kind && h.Name == pool.Name
	}))
}

// overlapsAny reports whether pool shares addresses with one of others.
func overlapsAny(pool *object, others []*object) bool {
	ranges := pool.ranges()
	return slices.ContainsFunc(others, func(other *object) bool {
		return slices.ContainsFunc(other.ranges(), func(r model.Range) bool { return slices.ContainsFunc(ranges, r.Overlaps) })
	})
}

// ranges returns the addresses of a valid pool of either kind, which spell them alike.
func (o *object) ranges() []model.Range {
	pool := &metallbv1beta1.IPAddressPool{ObjectMeta: metav1.ObjectMeta{Name: o.Name}}
	_ = json.Unmarshal(o.Spec, &pool.Spec) // An object that is not a pool gives no addresses.
	objects := model.MetalLBObjects{IPAddressPools: []*metallbv1beta1.IPAddressPool{pool}}
	if p := read.Build(model.Objects{MetalLB: objects}, model.Options{}).Pool(o.Name); p != nil {
		return p.Ranges
	}
	return nil
}

// overlay returns have with want's labels, spec and mark. It keeps the
// resourceVersion, so the update fails if the object changed after we read it.
func overlay(have, want *object) *object {
	o := &object{TypeMeta: want.TypeMeta, ObjectMeta: *have.DeepCopy(), Spec: want.Spec}
	o.Labels = want.Labels
	o.Annotations[ownerAnnotation] = want.owner()
	return o
}
