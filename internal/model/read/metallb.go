package read

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"purelb/crds/metallbv1beta2"
	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// readMetalLBObject reads the spec of one MetalLB object, and the last good one if that differs. read may
// rewrite its copy of the spec into the form that is worth remembering.
func readMetalLBObject[T, S, R any](c *builder, kind kube.Kind[T], obj *T, spec S, read func(*checker, *S) *R) (v model.Versions[R]) {
	k := newChecker(kind, obj)
	defer c.collect(k)
	decoded := k.ok()
	record := &model.MetalLBRecord{Object: k.object, Saved: metaOf(obj).GetAnnotations()[marks.AnnotationLastGood]}
	c.MetalLBRecords = append(c.MetalLBRecords, record)
	if ns := c.Options.MetalLB.Namespace; ns != "" && k.object.Namespace != ns {
		k.report(model.ReasonOutOfScope, "metadata.namespace", base.Errorf(
			fmt.Sprintf("create it in %q, or run with --metallb-namespace=%s", ns, k.object.Namespace),
			"MetalLB's objects count only in namespace %q, and this one is in %q", ns, k.object.Namespace))
		return v
	}
	v.Current = readValid(k, &spec, read)
	if decoded { // A spec that lost a field in decoding must not become the last good one.
		text, _ := json.Marshal(spec) // It came from JSON.
		c.current[k.object] = string(text)
	}
	record.LastGood = cmp.Or(c.remembered[k.object], record.Saved)
	var good S
	if record.LastGood != c.current[k.object] && json.Unmarshal([]byte(record.LastGood), &good) == nil {
		v.LastGood = readValid(k.quiet(), &good, read)
	}
	return v
}

// readMetalLB returns MetalLB's pools, each with the rules of its advertisements.
func (c *builder) readMetalLB() []model.Versions[model.Pool] {
	objects := c.Objects.MetalLB
	c.readCommunities(objects.Communities)
	for _, o := range objects.L2Advertisements {
		c.local = append(c.local, readMetalLBObject(c, kinds.L2Advertisements, o, o.Spec, c.l2Advertisement))
	}
	for _, o := range objects.BGPAdvertisements {
		c.routed = append(c.routed, readMetalLBObject(c, kinds.BGPAdvertisements, o, o.Spec, c.bgpAdvertisement))
	}
	return slices.Concat(base.Map(objects.IPAddressPools, c.readIPAddressPool), base.Map(objects.AddressPools, c.readAddressPool))
}

// chooseLastGoodMetalLB decides which version of each object to remember. It runs last, since a clash with
// another object also makes a version bad.
func (c *builder) chooseLastGoodMetalLB() {
	bad := map[corev1.ObjectReference]bool{}
	for _, p := range c.Problems {
		bad[p.Object] = bad[p.Object] || !p.Warning
	}
	for _, r := range c.MetalLBRecords {
		if !bad[r.Object] {
			r.LastGood = c.current[r.Object]
		} else if r.LastGood != c.current[r.Object] && !holdsPassword(r.LastGood) {
			r.ToSave = r.LastGood
		}
	}
}

// holdsPassword reports whether a spec, as JSON, must never be copied into an annotation.
func holdsPassword(spec string) bool {
	var peer metallbv1beta2.BGPPeerSpec
	_ = json.Unmarshal([]byte(spec), &peer) // The spec of another kind has no password.
	return peer.Password != ""
}
