// Package read turns the objects of each dialect (PureLB, k8gobgp and MetalLB) into one model.Config.
//
// It does no I/O. A bad object hurts only itself: it yields Problems, and its last good version, if there
// is one, stays in force.
package read

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/model"
)

// builder is a Config under construction.
type builder struct {
	*model.Config
	// remembered holds the last good spec of each MetalLB object in the previous model, and current its spec now,
	// unless that could not be decoded. Both are JSON.
	remembered, current map[corev1.ObjectReference]string
	// aliases are MetalLB's names for communities.
	aliases       map[string]string
	local, routed []model.Versions[advertisement]
}

// Build checks objects and joins them into one model.
func Build(objects model.Objects, opts model.Options) *model.Config {
	return Rebuild(nil, objects, opts)
}

// Rebuild is Build for a process that follows the objects. It takes their last good versions from its
// previous model, which may be nil: old CRDs cannot store them, and the stored ones lack passwords.
func Rebuild(previous *model.Config, objects model.Objects, opts model.Options) *model.Config {
	c := &builder{
		Config:     &model.Config{Options: opts, Objects: objects},
		remembered: map[corev1.ObjectReference]string{}, current: map[corev1.ObjectReference]string{}, aliases: map[string]string{},
	}
	if previous != nil {
		c.recallLastGood(previous)
	}
	c.Admit(slices.Concat(base.Map(c.Objects.ServiceGroups, c.readServiceGroup), c.readMetalLB()))
	c.readAgents(c.Objects.LBNodeAgents)
	c.readBGP(c.Objects.BGPConfigurations)
	c.readBGPPeers()
	c.chooseLastGoodMetalLB()
	c.FormerPool = c.formerMetalLBPool
	return c.Config
}

func (c *builder) recallLastGood(previous *model.Config) {
	now, old := &c.Objects, &previous.Objects
	now.ServiceGroups = withLastGood(now.ServiceGroups, old.ServiceGroups, previous.LastGoodGroup,
		func(o *purelbv2.ServiceGroup, good *purelbv2.ServiceGroupSpec) { o.Status.LastGoodSpec = good })
	now.LBNodeAgents = withLastGood(now.LBNodeAgents, old.LBNodeAgents, previous.LastGoodAgent,
		func(o *purelbv2.LBNodeAgent, good *purelbv2.LBNodeAgentSpec) { o.Status.LastGoodSpec = good })
	now.BGPConfigurations = withLastGood(now.BGPConfigurations, old.BGPConfigurations, previous.LastGoodBGP,
		func(o *bgpv1.BGPConfiguration, good *bgpv1.BGPConfigurationSpec) { o.Status.LastGoodSpec = good })
	for _, r := range previous.MetalLBRecords {
		c.remembered[r.Object] = r.LastGood
	}
}

// withLastGood returns objects, each with the last good spec of its old version. It changes only copies.
func withLastGood[T, Spec any](objects, old []*T, lastGood func(*T) *Spec, set func(*T, *Spec)) []*T {
	specs := map[types.UID]*Spec{}
	for _, obj := range old {
		specs[metaOf(obj).GetUID()] = lastGood(obj)
	}
	objects = slices.Clone(objects)
	for i, obj := range objects {
		if good := specs[metaOf(obj).GetUID()]; good != nil {
			objects[i] = new(*obj)
			set(objects[i], good)
		}
	}
	return objects
}

func metaOf[T any](obj *T) metav1.Object { return any(obj).(metav1.Object) }

// collect takes over an object's problems. Of a pool with an error, it keeps the ranges that could be read.
func (c *builder) collect(k *checker) {
	c.Problems = append(c.Problems, k.problems...)
	if len(k.ranges) > 0 && !k.ok() {
		c.Refused = append(c.Refused, &model.Pool{Object: k.object, Ranges: k.ranges})
	}
}
