package validate

import (
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/crds/kaasv1alpha1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/model"
	"purelb/internal/model/read"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/metallb"
)

// The older versions of these two kinds have the same fields.
var (
	readAddressPool = object(func(o *model.Objects) *[]*mlb.AddressPool { return &o.MetalLB.AddressPools })
	readBGPPeer     = object(func(o *model.Objects) *[]*metallbv1beta2.BGPPeer { return &o.MetalLB.BGPPeers })
)

var metalLBKinds = []kind{
	{apiVersion: mlb.APIVersion, name: "IPAddressPool", read: object(func(o *model.Objects) *[]*mlb.IPAddressPool { return &o.MetalLB.IPAddressPools })},
	{apiVersion: mlb.APIVersion, name: "L2Advertisement", read: object(func(o *model.Objects) *[]*mlb.L2Advertisement { return &o.MetalLB.L2Advertisements })},
	{apiVersion: mlb.APIVersion, name: "BGPAdvertisement", read: object(func(o *model.Objects) *[]*mlb.BGPAdvertisement { return &o.MetalLB.BGPAdvertisements })},
	{apiVersion: mlb.APIVersion, name: "Community", read: object(func(o *model.Objects) *[]*mlb.Community { return &o.MetalLB.Communities })},
	{apiVersion: mlb.APIVersion, name: "BFDProfile", read: object(func(o *model.Objects) *[]*mlb.BFDProfile { return &o.MetalLB.BFDProfiles })},
	{apiVersion: mlb.APIVersion, name: "AddressPool", read: readAddressPool},
	{apiVersion: "metallb.io/v1alpha1", name: "AddressPool", read: readAddressPool},
	{apiVersion: "metallb.io/v1beta2", name: "BGPPeer", read: readBGPPeer},
	{apiVersion: mlb.APIVersion, name: "BGPPeer", read: readBGPPeer},
	{apiVersion: mlb.APIVersion, name: "ServiceL2Status", read: skip},
	{apiVersion: mlb.APIVersion, name: "ServiceBGPStatus", read: skip},
	{apiVersion: mlb.APIVersion, name: "ConfigurationState", read: skip},
	// MetalLB's operator is configured by this.
	{apiVersion: mlb.APIVersion, name: "MetalLB", read: skip},
	{apiVersion: "v1", name: "ConfigMap", read: readConfigMap, match: IsOldConfigMap},
	{apiVersion: kaasv1alpha1.Group + "/" + kaasv1alpha1.Version, name: "MetalLBConfig", read: readMetalLBConfig, match: func(*manifest.Document) bool { return true }},
}

// IsMetalLB reports whether one of a Result's Documents is in MetalLB's dialect.
func IsMetalLB(d *manifest.Document) bool {
	return d.Kind == "ConfigMap" || strings.HasPrefix(d.APIVersion, mlb.Group+"/")
}

var oldConfigWords = regexp.MustCompile(`address-pools|my-asn|peer-address|protocol"?: *"?(layer2|bgp)\b`)

// IsOldConfigMap recognises the ConfigMap that MetalLB read up to 0.12.
// It goes by content as well as by name, since Helm names it after the release, and other
// programs also have a ConfigMap named "config".
func IsOldConfigMap(d *manifest.Document) bool {
	return d.Has("data.config") && (strings.Contains(d.Name, "metallb") || (d.Name == "config" && strings.Contains(d.Namespace, "metallb")) ||
		oldConfigWords.MatchString(d.Text("data.config")))
}

// oldConfigField finds the text of MetalLB's old ConfigMap in a document that is no object: in Helm values, or alone.
func oldConfigField(d *manifest.Document) (field string, found bool) {
	if d.Kind != "" || d.APIVersion != "" {
		return "", false
	}
	for _, field := range []string{"configInline", "metallb.configInline"} {
		if d.Text(field) != "" || len(d.Keys(field)) > 0 {
			return field, true
		}
	}
	return "", d.Has("address-pools") || d.Has("peers") && oldConfigWords.Match(d.JSON())
}

func readConfigMap(r *Result, s *source) { readOldConfig(r, s.Document, "data.config") }

// readOldConfig reads the mapping or the text at field. It gives each object a UID made of the document's UID and the object's Origin.
func readOldConfig(r *Result, d *manifest.Document, field string) {
	inner := d.Section(field)
	if inner == nil {
		var problems []manifest.Problem
		inner, problems = d.Embedded(field)
		r.Problems = append(r.Problems, problems...)
	}
	if inner == nil {
		return
	}
	inner.Kind = "ConfigMap"
	old, problems := manifest.Decode[metallb.ConfigMap](inner, nil)
	r.Problems = append(r.Problems, problems...)
	var whole metav1.ObjectMeta
	if !r.register(&source{Document: inner, faults: problems}, &whole) {
		return
	}
	var order int64
	identify := func(name string, at metallb.Origin) metav1.ObjectMeta {
		order++ // As with real objects, a clash is blamed on the later one.
		return metav1.ObjectMeta{Name: name, Namespace: d.Namespace, UID: whole.UID + " " + types.UID(at), CreationTimestamp: metav1.Unix(order, 0)}
	}
	for _, p := range old.AddTo(&r.objects.MetalLB, identify) {
		p.Object.UID, p.Reason = whole.UID, model.ReasonInvalid
		r.addFromModel(p)
	}
}

// readMetalLBConfig checks a config apart from the other documents, since it describes another cluster.
func readMetalLBConfig(r *Result, s *source) {
	if c := decode[kaasv1alpha1.MetalLBConfig](r, s); c != nil {
		pools, problems := read.MetalLBConfig(c)
		for _, p := range problems {
			r.addFromModel(p)
		}
		if len(s.faults) == 0 {
			r.Pools = append(r.Pools, pools...)
		}
	}
}
