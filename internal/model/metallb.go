package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// MetalLBOptions say whether and where MetalLB's objects are read.
type MetalLBOptions struct {
	// Watch makes Live follow them.
	Watch bool `json:"watch,omitempty"`
	// Namespace is the one where they count. Empty means any, as for files.
	Namespace string `json:"namespace,omitempty"`
	// Class is a loadBalancerClass to serve beside our own, for a MetalLB that ran with --lb-class.
	Class string `json:"class,omitempty"`
}

// MetalLBObjects is the raw configuration in MetalLB's dialect.
type MetalLBObjects struct {
	IPAddressPools    []*mlb.IPAddressPool
	AddressPools      []*mlb.AddressPool
	L2Advertisements  []*mlb.L2Advertisement
	BGPAdvertisements []*mlb.BGPAdvertisement
	BGPPeers          []*metallbv1beta2.BGPPeer
	Communities       []*mlb.Community
	BFDProfiles       []*mlb.BFDProfile
	// Namespaces are what namespaceSelectors choose from.
	Namespaces []*corev1.Namespace

	// remembered holds the last good specs that this process has seen.
	remembered map[corev1.ObjectReference]string
}

// MetalLBRecord is what is known of one MetalLB object's versions. Specs are JSON, or empty.
type MetalLBRecord struct {
	Object corev1.ObjectReference
	// Saved is the object's AnnotationLastGood. ToSave is what that should be.
	Saved, ToSave string

	current, lastGood string
	// secret is set if the spec holds a password, which is never copied into an annotation.
	secret bool
}

// metalLB is the dialect's part of a Config.
type metalLB struct {
	records []*MetalLBRecord
	aliases map[string]string
	local   []versions[advertisement]
	routed  []versions[advertisement]
}

// versions holds an object's valid readings: current is nil if its spec has an error.
type versions[R any] struct{ current, lastGood *R }

func (v versions[R]) inForce() *R { return cmp.Or(v.current, v.lastGood) }

// readVersions reads the spec of one MetalLB object, and the last good one if that differs. read may
// rewrite its copy of the spec into the form that is worth remembering.
func readVersions[T, S, R any](c *Config, kind kube.Kind[T], obj *T, spec S, read func(*checker, *S) *R) (v versions[R]) {
	k := newChecker(kind, obj)
	decoded := k.ok()
	record := &MetalLBRecord{Object: k.object, Saved: any(obj).(metav1.Object).GetAnnotations()[marks.AnnotationLastGood]}
	c.metalLB.records = append(c.metalLB.records, record)
	defer func() { c.Problems = append(c.Problems, k.problems...) }()
	if ns := c.Options.MetalLB.Namespace; ns != "" && k.object.Namespace != ns {
		k.report(ReasonOutOfScope, "metadata.namespace", base.Errorf(
			fmt.Sprintf("create it in %q, or run with --metallb-namespace=%s", ns, k.object.Namespace),
			"MetalLB's objects count only in namespace %q, and this one is in %q", ns, k.object.Namespace))
		return v
	}
	if r := read(k, &spec); k.ok() {
		v.current = r
	}
	c.noteRefused(k)
	if decoded { // Otherwise what is left of the spec may pass for the last good one.
		text, _ := json.Marshal(spec) // It came from JSON.
		record.current = string(text)
	}
	record.lastGood = cmp.Or(c.Objects.MetalLB.remembered[k.object], record.Saved)
	var good S
	if record.lastGood == record.current || json.Unmarshal([]byte(record.lastGood), &good) != nil {
		return v
	}
	if peer, ok := any(good).(metallbv1beta2.BGPPeerSpec); ok {
		record.secret = peer.Password != ""
	}
	quiet := &checker{object: k.object}
	if r := read(quiet, &good); quiet.ok() {
		v.lastGood = r
	}
	return v
}

// readMetalLB returns the bids of MetalLB's pools, each with the rules of its advertisements.
func (c *Config) readMetalLB() []poolOffer {
	objects := c.Objects.MetalLB
	c.readCommunities(objects.Communities)
	c.readAdvertisements(objects)
	var offers []poolOffer
	for _, o := range objects.IPAddressPools {
		offers = append(offers, c.readIPAddressPool(o))
	}
	for _, o := range objects.AddressPools {
		offers = append(offers, c.readAddressPool(o))
	}
	for _, o := range objects.BFDProfiles {
		readVersions(c, kinds.BFDProfiles, o, o.Spec, func(k *checker, s *mlb.BFDProfileSpec) *mlb.BFDProfileSpec {
			k.warn("spec", "use a short holdTime, such as 3s, on the BGPPeers", "BFD is not supported, so this profile has no effect")
			return s
		})
	}
	return offers
}

// settleMetalLB decides which version of each object to remember. It runs last, since a clash with
// another object also makes a version bad.
func (c *Config) settleMetalLB() {
	bad := map[corev1.ObjectReference]bool{}
	for _, p := range c.Problems {
		bad[p.Object] = bad[p.Object] || !p.Warning
	}
	for _, r := range c.metalLB.records {
		if !bad[r.Object] {
			r.lastGood = r.current
		} else if !r.secret && r.lastGood != r.current {
			r.ToSave = r.lastGood
		}
	}
}

// MetalLBRecords lists every MetalLB object.
func (c *Config) MetalLBRecords() []*MetalLBRecord { return c.metalLB.records }

// selectors reads a list in which any one selector may match.
func (k *checker) selectors(field string, specs []metav1.LabelSelector) Selectors {
	var all Selectors
	for i := range specs {
		all = append(all, k.selector(fmt.Sprintf("%s[%d]", field, i), &specs[i]))
	}
	return all
}

// String shows the selectors as alternatives.
func (s Selectors) String() string {
	texts := make([]string, len(s))
	for i, selector := range s {
		texts[i] = selector.String()
	}
	return strings.Join(texts, " or ")
}
