//go:build linux

package kubefeed

import (
	"context"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/placement"
)

// inbox collects what other goroutines have to tell the feed.
type inbox struct {
	wake.Mailbox[changes]
	// synced is set once every cache has been read. Until then, what is missing from a cache would look deleted.
	synced atomic.Bool
	// changedAt is when a Service last changed in a way that kube-proxy must follow.
	changedAt atomic.Pointer[time.Time]
	// endpointsWanted starts the watch of endpoints. Most clusters have no Service that needs them.
	endpointsWanted wake.Signal
}

// changes names the objects that have changed since the loop's last turn.
type changes struct {
	services, nodes []string
	// leases are in the order of the watch, which the election relies on.
	leases []leaseChange
}

// leaseChange has no object if the Lease was deleted.
type leaseChange struct {
	node   string
	object *coordinationv1.Lease
}

func (in *inbox) serviceChanged(key string) {
	in.Post(func(c *changes) { c.services = append(c.services, key) })
}

// follow fills the inbox until ctx ends. live must be ready.
func (in *inbox) follow(ctx context.Context, cluster *kube.Cluster, live *model.Live) {
	services, nodes, leases := cluster.Services(), cluster.Nodes(), cluster.Leases()
	if !wake.Await(ctx, services.Ready(), nodes.Ready(), leases.Ready()) {
		return
	}
	defer live.Notify(in.Signal)()
	defer services.Subscribe(func(key string, before, after *corev1.Service) {
		if before != nil && after != nil && !reflect.DeepEqual(before.Spec, after.Spec) {
			in.changedAt.Store(new(time.Now()))
		}
		in.serviceChanged(key)
	})()
	defer nodes.Subscribe(func(name string, _, _ *corev1.Node) {
		in.Post(func(c *changes) { c.nodes = append(c.nodes, name) })
	})()
	defer leases.Subscribe(func(key string, _, lease *coordinationv1.Lease) {
		if node, ok := strings.CutPrefix(key, cluster.Namespace+"/"+marks.LeasePrefix); ok {
			in.Post(func(c *changes) { c.leases = append(c.leases, leaseChange{node, lease}) })
		}
	})()
	in.synced.Store(true)
	in.Notify()

	if wake.Await(ctx, in.endpointsWanted) && wake.Await(ctx, cluster.Endpoints().Ready()) {
		var listed atomic.Bool
		changed := func(key string) {
			svc := services.Get(key)
			if svc != nil && listed.Load() {
				in.changedAt.Store(new(time.Now()))
			}
			if svc != nil && placement.NeedsEndpoints(live.Current(), svc) {
				in.serviceChanged(key)
			}
		}
		defer cluster.Endpoints().Subscribe(changed)()
		for _, svc := range services.List() {
			changed(kube.Key(svc))
		}
		listed.Store(true)
		<-ctx.Done()
	}
}
