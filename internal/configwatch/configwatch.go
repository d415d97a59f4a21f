// Package configwatch follows the configuration objects in the API, and rebuilds the model when they change.
package configwatch

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/crds/bgpv1"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/purelbv2"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/read"
	"purelb/internal/ops/install"
)

type watcher struct {
	changed wake.Signal
	// Each cache has a channel that is closed after its first list, and a function that copies it into objects.
	ready   []<-chan struct{}
	copies  []func()
	objects model.Objects
}

// Start follows the configuration until ctx ends. The result is not ready while the cluster has PureLB's v1 CRDs.
func Start(ctx context.Context, cluster *kube.Cluster, opts model.Options, log *zap.Logger) *model.Live {
	live := model.NewLive()
	go func() {
		if awaitV2(ctx, cluster.Client, log) {
			watch(ctx, cluster, opts, live)
		}
	}()
	return live
}

// awaitV2 waits until the API server answers, and for as long as the cluster has PureLB's v1 CRDs. It reports false if ctx
// ended first. In such a cluster a watch would find no pools, and an agent would fight PureLB's agents over their addresses.
func awaitV2(ctx context.Context, client *kube.Client, log *zap.Logger) bool {
	sawV1 := false
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		served, err := install.CheckVersion(ctx, client)
		if errors.Is(err, install.ErrV1Cluster) && !sawV1 {
			sawV1 = true
			log.Warn("changing nothing", zap.Error(err))
		}
		// In the middle of a migration, discovery may list no version at all.
		return err == nil && (served || !sawV1), nil
	})
	return err == nil
}

// watch publishes each new model until ctx ends. It watches every namespace, so that an object in the wrong one can be told so.
func watch(ctx context.Context, cluster *kube.Cluster, opts model.Options, live *model.Live) {
	w, c := &watcher{changed: wake.NewSignal()}, cluster.Client
	follow(w, &w.objects.ServiceGroups, kube.Watch(ctx, kinds.ServiceGroups.In(c, ""), trimServiceGroup))
	follow(w, &w.objects.LBNodeAgents, kube.Watch(ctx, kinds.LBNodeAgents.In(c, ""), trimAgent))
	follow(w, &w.objects.BGPConfigurations, kube.Watch(ctx, kinds.BGPConfigurations.In(c, ""), trimBGPConfiguration))
	if opts.MetalLB.Watch {
		o := &w.objects.MetalLB
		follow(w, &o.IPAddressPools, kube.Watch(ctx, kinds.IPAddressPools.In(c, ""), trimIPAddressPool))
		follow(w, &o.AddressPools, kube.Watch(ctx, kinds.AddressPools.In(c, ""), trim))
		follow(w, &o.L2Advertisements, kube.Watch(ctx, kinds.L2Advertisements.In(c, ""), trim))
		follow(w, &o.BGPAdvertisements, kube.Watch(ctx, kinds.BGPAdvertisements.In(c, ""), trim))
		follow(w, &o.BGPPeers, kube.Watch(ctx, kinds.BGPPeers.In(c, ""), trim))
		follow(w, &o.Communities, kube.Watch(ctx, kinds.Communities.In(c, ""), trim))
		follow(w, &o.BFDProfiles, kube.Watch(ctx, kinds.BFDProfiles.In(c, ""), trim))
		follow(w, &o.Namespaces, cluster.Namespaces())
	}
	for running := wake.Await(ctx, w.ready...); running; running = wake.Await(ctx, w.changed) {
		for _, copyCache := range w.copies {
			copyCache()
		}
		live.Publish(read.Rebuild(live.Current(), w.objects, opts))
	}
}

func follow[T any](w *watcher, into *[]*T, cache *kube.Cache[T]) {
	kube.NotifyOn(w.changed, cache)
	w.ready = append(w.ready, cache.Ready())
	w.copies = append(w.copies, func() { *into = cache.List() })
}

// trim drops the resourceVersion. The functions below also drop the status that the model does not read,
// so that writing it causes no rebuild.
func trim[T any](obj *T) *T {
	any(obj).(metav1.Object).SetResourceVersion("")
	return kube.Whole(obj)
}

func trimServiceGroup(obj *purelbv2.ServiceGroup) *purelbv2.ServiceGroup {
	obj.Status = purelbv2.ServiceGroupStatus{LastGoodSpec: obj.Status.LastGoodSpec}
	return trim(obj)
}

func trimAgent(obj *purelbv2.LBNodeAgent) *purelbv2.LBNodeAgent {
	obj.Status = purelbv2.LBNodeAgentStatus{LastGoodSpec: obj.Status.LastGoodSpec}
	return trim(obj)
}

func trimBGPConfiguration(obj *bgpv1.BGPConfiguration) *bgpv1.BGPConfiguration {
	obj.Status = bgpv1.BGPConfigurationStatus{LastGoodSpec: obj.Status.LastGoodSpec}
	return trim(obj)
}

func trimIPAddressPool(obj *mlb.IPAddressPool) *mlb.IPAddressPool {
	obj.Status = mlb.IPAddressPoolStatus{}
	return trim(obj)
}
