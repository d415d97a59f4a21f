package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/crds/purelbv2"
)

// Options are the command-line settings that shape the model.
type Options struct {
	// Namespace is the install namespace.
	Namespace string `json:"namespace"`
	// ServeClassless serves Services without a loadBalancerClass.
	ServeClassless bool `json:"serveClassless"`
	// Cloud leaves classless Services to a cloud provider, unless they ask for a pool or hold a pool's address.
	Cloud bool `json:"cloud,omitempty"`
	// KubeVIP serves Services with kube-vip's loadBalancerClass too.
	KubeVIP bool `json:"kubeVIP,omitempty"`
	// MetalLB concerns the objects of that dialect.
	MetalLB MetalLBOptions `json:"metallb,omitzero"`
}

// MetalLBOptions say whether and where MetalLB's objects are read.
type MetalLBOptions struct {
	// Watch makes the daemon follow them.
	Watch bool `json:"watch,omitempty"`
	// Namespace is the one where they count. Empty means any, as for files.
	Namespace string `json:"namespace,omitempty"`
	// Class is a loadBalancerClass to serve beside our own, for a MetalLB that ran with --lb-class.
	Class string `json:"class,omitempty"`
}

// Objects is the raw configuration, in any order.
type Objects struct {
	ServiceGroups     []*purelbv2.ServiceGroup
	LBNodeAgents      []*purelbv2.LBNodeAgent
	BGPConfigurations []*bgpv1.BGPConfiguration
	MetalLB           MetalLBObjects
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
}

// MetalLBRecord is what is known of one MetalLB object's versions. Specs are JSON, or empty.
type MetalLBRecord struct {
	Object corev1.ObjectReference
	// LastGood is the newest spec that had no error. It may hold a password.
	LastGood string
	// Saved is the object's marks.AnnotationLastGood. ToSave is what that should be.
	Saved, ToSave string
}

// LastGoodGroup returns the newest spec of obj that had no error, or nil.
func (c *Config) LastGoodGroup(obj *purelbv2.ServiceGroup) *purelbv2.ServiceGroupSpec {
	return lastGood(c, "ServiceGroup", obj, &obj.Spec, obj.Status.LastGoodSpec)
}

// LastGoodAgent returns the newest spec of obj that had no error, or nil.
func (c *Config) LastGoodAgent(obj *purelbv2.LBNodeAgent) *purelbv2.LBNodeAgentSpec {
	return lastGood(c, "LBNodeAgent", obj, &obj.Spec, obj.Status.LastGoodSpec)
}

// LastGoodBGP returns the newest spec of obj that had no error, or nil.
func (c *Config) LastGoodBGP(obj *bgpv1.BGPConfiguration) *bgpv1.BGPConfigurationSpec {
	return lastGood(c, "BGPConfiguration", obj, &obj.Spec, obj.Status.LastGoodSpec)
}

func lastGood[Spec any](c *Config, kind string, obj metav1.Object, current, stored *Spec) *Spec {
	isError := func(p Problem) bool {
		return !p.Warning && p.Object.Kind == kind && p.Object.Namespace == obj.GetNamespace() && p.Object.Name == obj.GetName()
	}
	if slices.ContainsFunc(c.Problems, isError) {
		return stored
	}
	return current
}
