//go:build linux

package kubefeed

import (
	"context"
	"reflect"
	"strings"
	"sync"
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
	wake wake.Signal
	// endpointsWanted starts the watch of endpoints. Most clusters have no Service that needs them.
	endpointsWanted wake.Signal

	mu     sync.Mutex
	news   news
	synced bool
}

type news struct {
	services, nodes []string
	// leases are in the order of the watch, which the election relies on.
	leases []leaseChange

	// The fields below are states, and last from one take to the next.
	inTouch bool
	// changedAt is when a Service last changed in a way that kube-proxy must follow.
	changedAt time.Time
}

// leaseChange has no object if the Lease was deleted.
type leaseChange struct {
	node   string
	object *coordinationv1.Lease
}

func newInbox(signal wake.Signal) *inbox {
	return &inbox{wake: signal, endpointsWanted: wake.NewSignal()}
}

func (in *inbox) post(change func()) {
	in.mu.Lock()
	change()
	in.mu.Unlock()
	in.wake.Notify()
}

func (in *inbox) setInTouch(ok bool) { in.post(func() { in.news.inTouch = ok }) }

func (in *inbox) serviceChanged(key string) {
	in.post(func() { in.news.services = append(in.news.services, key) })
}

// noteChange does not wake the loop, since only the next survey needs the time.
func (in *inbox) noteChange() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.news.changedAt = time.Now()
}

// take returns the news, or false until every cache has been read: what is
// missing from a partly filled cache would look deleted.
func (in *inbox) take() (news, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.news
	if in.synced {
		in.news = news{inTouch: taken.inTouch, changedAt: taken.changedAt}
	}
	return taken, in.synced
}

// follow fills the inbox until ctx ends.
func (in *inbox) follow(ctx context.Context, cluster *kube.Cluster, live *model.Live) {
	services, nodes, leases := cluster.Services(), cluster.Nodes(), cluster.Leases()
	if !wake.Await(ctx, services.Ready(), nodes.Ready(), leases.Ready(), live.Ready()) {
		return
	}
	defer live.Notify(in.wake)()
	defer services.Subscribe(func(key string, before, after *corev1.Service) {
		if before != nil && after != nil && !reflect.DeepEqual(before.Spec, after.Spec) {
			in.noteChange()
		}
		in.serviceChanged(key)
	})()
	defer nodes.Subscribe(func(name string, _, _ *corev1.Node) {
		in.post(func() { in.news.nodes = append(in.news.nodes, name) })
	})()
	defer leases.Subscribe(func(key string, _, lease *coordinationv1.Lease) {
		if node, ok := strings.CutPrefix(key, cluster.Namespace+"/"+marks.LeasePrefix); ok {
			in.post(func() { in.news.leases = append(in.news.leases, leaseChange{node, lease}) })
		}
	})()
	in.post(func() { in.synced = true })

	if wake.Await(ctx, in.endpointsWanted) && wake.Await(ctx, cluster.Endpoints().Ready()) {
		var listed atomic.Bool
		changed := func(key string) {
			svc := services.Get(key)
			if svc != nil && listed.Load() {
				in.noteChange()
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
