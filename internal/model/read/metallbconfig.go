package read

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"purelb/crds/kaasv1alpha1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/internal/base/safetext"
	"purelb/internal/kinds"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

// maxTemplates bounds the objects of one MetalLBConfig.
const maxTemplates = 500

// MetalLBConfig returns c's valid pools, and its problems. An error keeps it from being
// propagated. The templates get the checks that the target would give the objects.
func MetalLBConfig(c *kaasv1alpha1.MetalLBConfig) ([]*model.Pool, []model.Problem) {
	k := &configChecker{checker: newChecker(kinds.MetalLBConfigs, c), config: c, paths: map[string]string{}}
	k.labels()
	k.bareMetalFields()
	if !k.fits("spec", "merge some pools", len(c.Spec.AddressPools)+len(c.Spec.IPAddressPools)+len(c.Spec.L2Advertisements), maxTemplates) {
		return nil, k.problems
	}
	var objects model.MetalLBObjects
	for path, t := range entries("spec.addressPools", c.Spec.AddressPools) {
		if meta, ok := k.template("AddressPool", path, t.TemplateMeta); ok {
			objects.AddressPools = append(objects.AddressPools, &mlb.AddressPool{ObjectMeta: meta, Spec: t.Spec})
		}
	}
	for path, t := range entries("spec.ipAddressPools", c.Spec.IPAddressPools) {
		if meta, ok := k.template("IPAddressPool", path, t.TemplateMeta); ok {
			objects.IPAddressPools = append(objects.IPAddressPools, &mlb.IPAddressPool{ObjectMeta: meta, Spec: t.Spec})
		}
	}
	for path, t := range entries("spec.l2Advertisements", c.Spec.L2Advertisements) {
		if meta, ok := k.template("L2Advertisement", path, t.TemplateMeta); ok {
			objects.L2Advertisements = append(objects.L2Advertisements, &mlb.L2Advertisement{ObjectMeta: meta, Spec: *cmp.Or(t.Spec, &mlb.L2AdvertisementSpec{})})
		}
	}
	cfg := Build(model.Objects{MetalLB: objects}, model.Options{})
	for _, p := range cfg.Problems {
		if !p.Warning {
			k.fail(k.paths[model.Describe(p.Object)]+"."+strings.TrimPrefix(p.Field, "metadata."), p.Fix, "%s", p.Message)
		}
	}
	return cfg.Pools, k.problems
}

type configChecker struct {
	*checker
	config *kaasv1alpha1.MetalLBConfig
	// paths maps "Kind name" to the place of its template.
	paths map[string]string
}

func (k *configChecker) labels() {
	const field, providers = "metadata.labels", `set it to "vsphere" or "baremetal"`
	if k.config.Labels[marks.LabelCluster] == "" {
		k.fail(field, "set it to the target cluster's name", "the label %s is missing", marks.LabelCluster)
	}
	switch provider := k.config.Labels[marks.LabelProvider]; provider {
	case "vsphere", "baremetal":
	case "":
		k.fail(field, providers, "the label %s is missing", marks.LabelProvider)
	default:
		k.fail(field, providers, "the label %s is %q", marks.LabelProvider, provider)
	}
}

func (k *configChecker) bareMetalFields() {
	s := k.config.Spec
	for _, list := range []struct {
		field   string
		entries int
	}{{"bgpPeers", len(s.BGPPeers)}, {"bgpAdvertisements", len(s.BGPAdvertisements)}, {"communities", len(s.Communities)}, {"bfdProfiles", len(s.BFDProfiles)}} {
		if list.entries > 0 {
			k.fail("spec."+list.field, "remove it, and create these objects in the target cluster itself", "it is not propagated")
		}
	}
	if s.TemplateName != "" {
		k.fail("spec.templateName", "list the pools in spec.ipAddressPools", "MetalLBConfigTemplates, such as %q, are not supported", s.TemplateName)
	}
}

// template checks a template's metadata, and reports false if it has no name of its own.
func (k *configChecker) template(kind, path string, t kaasv1alpha1.TemplateMeta) (metav1.ObjectMeta, bool) {
	key := kind + " " + t.Name
	for _, name := range slices.Sorted(maps.Keys(t.Labels)) {
		if faults := append(content.IsLabelKey(name), content.IsLabelValue(t.Labels[name])...); len(faults) > 0 {
			k.fail(path+".labels", "use up to 63 letters, digits, '-', '_' and '.'", "%s is not a label", safetext.Quote(name+"="+t.Labels[name]))
		}
	}
	switch {
	case len(validation.IsDNS1123Subdomain(t.Name)) > 0:
		k.fail(path+".name", "use lower-case letters, digits, '-' and '.'", "%s cannot be an object's name", safetext.Quote(t.Name))
	case k.paths[key] != "":
		k.fail(path+".name", "rename or remove one of them", "%q is also the name of %s", t.Name, k.paths[key])
	default:
		k.paths[key] = path
		return metav1.ObjectMeta{Name: t.Name, Labels: t.Labels, UID: k.config.UID}, true
	}
	return metav1.ObjectMeta{}, false
}
