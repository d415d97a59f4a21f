package read

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/crds/metallbv1beta2"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// metalLBRecord adds what only the builder needs to know of an object.
type metalLBRecord struct {
	model.MetalLBRecord
	// current is the spec as JSON, or empty if it could not be decoded.
	current string
	// secret is set if the spec holds a password, which is never copied into an annotation.
	secret bool
}

// metalLB is the dialect's part of a builder.
type metalLB struct {
	// remembered holds the last good specs of the previous model.
	remembered map[corev1.ObjectReference]string
	records    []*metalLBRecord
	aliases    map[string]string
	local      []versions[advertisement]
	routed     []versions[advertisement]
}

// versions holds an object's valid readings: current is nil if its spec has an error.
type versions[R any] struct{ current, lastGood *R }

func (v versions[R]) inForce() *R { return cmp.Or(v.current, v.lastGood) }

// readVersions reads the spec of one MetalLB object, and the last good one if that differs. read may
// rewrite its copy of the spec into the form that is worth remembering.
func readVersions[T, S, R any](c *builder, kind kube.Kind[T], obj *T, spec S, read func(*checker, *S) *R) (v versions[R]) {
	k := newChecker(kind, obj)
	decoded := k.ok()
	record := &metalLBRecord{}
	record.Object, record.Saved = k.object, metaOf(obj).GetAnnotations()[marks.AnnotationLastGood]
	c.metalLB.records = append(c.metalLB.records, record)
	defer func() { c.Problems = append(c.Problems, k.problems...) }()
	if ns := c.Options.MetalLB.Namespace; ns != "" && k.object.Namespace != ns {
		k.report(model.ReasonOutOfScope, "metadata.namespace", base.Errorf(
			fmt.Sprintf("create it in %q, or run with --metallb-namespace=%s", ns, k.object.Namespace),
			"MetalLB's objects count only in namespace %q, and this one is in %q", ns, k.object.Namespace))
		return v
	}
	if r := read(k, &spec); k.ok() {
		v.current = r
	}
	c.noteRefused(k)
	if decoded { // A spec that lost a field in decoding must not become the last good one.
		text, _ := json.Marshal(spec) // It came from JSON.
		record.current = string(text)
	}
	record.LastGood = cmp.Or(c.metalLB.remembered[k.object], record.Saved)
	var good S
	if record.LastGood == record.current || json.Unmarshal([]byte(record.LastGood), &good) != nil {
		return v
	}
	if peer, ok := any(good).(metallbv1beta2.BGPPeerSpec); ok {
		record.secret = peer.Password != ""
	}
	unreported := &checker{object: k.object}
	if r := read(unreported, &good); unreported.ok() {
		v.lastGood = r
	}
	return v
}

// readMetalLB returns MetalLB's pools, each with the rules of its advertisements.
func (c *builder) readMetalLB() []model.Candidate {
	objects := c.Objects.MetalLB
	c.readCommunities(objects.Communities)
	c.readAdvertisements(objects)
	return slices.Concat(base.Map(objects.IPAddressPools, c.readIPAddressPool), base.Map(objects.AddressPools, c.readAddressPool))
}

// chooseLastGoodMetalLB decides which version of each object to remember. It runs last, since a clash with
// another object also makes a version bad.
func (c *builder) chooseLastGoodMetalLB() {
	bad := map[corev1.ObjectReference]bool{}
	for _, p := range c.Problems {
		bad[p.Object] = bad[p.Object] || !p.Warning
	}
	for _, r := range c.metalLB.records {
		if !bad[r.Object] {
			r.LastGood = r.current
		} else if !r.secret && r.LastGood != r.current {
			r.ToSave = r.LastGood
		}
		c.MetalLBRecords = append(c.MetalLBRecords, &r.MetalLBRecord)
	}
}
