package model

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/metallbv1beta2"
	"purelb/internal/kinds"
	"purelb/internal/kube"
)

// followMetalLB watches every namespace, so that an object in the wrong one can be told so.
func (l *Live) followMetalLB(ctx context.Context, cluster *kube.Cluster) {
	c := cluster.Client
	follow(l, kube.Watch(ctx, kinds.IPAddressPools.In(c, ""), trimIPAddressPool),
		func(o *Objects, all []*mlb.IPAddressPool) { o.MetalLB.IPAddressPools = all })
	follow(l, kube.Watch(ctx, kinds.AddressPools.In(c, ""), unversioned),
		func(o *Objects, all []*mlb.AddressPool) { o.MetalLB.AddressPools = all })
	follow(l, kube.Watch(ctx, kinds.L2Advertisements.In(c, ""), unversioned),
		func(o *Objects, all []*mlb.L2Advertisement) { o.MetalLB.L2Advertisements = all })
	follow(l, kube.Watch(ctx, kinds.BGPAdvertisements.In(c, ""), unversioned),
		func(o *Objects, all []*mlb.BGPAdvertisement) { o.MetalLB.BGPAdvertisements = all })
	follow(l, kube.Watch(ctx, kinds.BGPPeers.In(c, ""), unversioned),
		func(o *Objects, all []*metallbv1beta2.BGPPeer) { o.MetalLB.BGPPeers = all })
	follow(l, kube.Watch(ctx, kinds.Communities.In(c, ""), unversioned),
		func(o *Objects, all []*mlb.Community) { o.MetalLB.Communities = all })
	follow(l, kube.Watch(ctx, kinds.BFDProfiles.In(c, ""), unversioned),
		func(o *Objects, all []*mlb.BFDProfile) { o.MetalLB.BFDProfiles = all })
	follow(l, cluster.Namespaces(), func(o *Objects, all []*corev1.Namespace) {
		o.MetalLB.Namespaces, o.MetalLB.remembered = all, l.Current().lastGoodMetalLB()
	})
}

func (c *Config) lastGoodMetalLB() map[corev1.ObjectReference]string {
	if c == nil {
		return nil
	}
	specs := map[corev1.ObjectReference]string{}
	for _, r := range c.metalLB.records {
		specs[r.Object] = r.lastGood
	}
	return specs
}

func trimIPAddressPool(p *mlb.IPAddressPool) *mlb.IPAddressPool {
	p.Status = mlb.IPAddressPoolStatus{}
	return unversioned(p)
}

func unversioned[T any](obj *T) *T {
	any(obj).(metav1.Object).SetResourceVersion("")
	return kube.Whole(obj)
}
