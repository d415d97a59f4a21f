//go:build linux

package kubefeed

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/election"
	"purelb/internal/base/metric"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// stretchedLease is the Lease's duration while no failover depends on it. It saves two writes in three to etcd's flash.
const stretchedLease = 30 * time.Second

// leaseWriter keeps the node's Lease written.
type leaseWriter struct {
	common
	timing kube.LeaseTiming
	// instance tells this process's Lease from its predecessor's.
	instance string
	// renewed says whether the last renewal worked. wakeLocal is notified after each.
	renewed   atomic.Bool
	wakeLocal wake.Signal

	want atomic.Pointer[leaseContent]
	bid  atomic.Pointer[marks.Bid]
	wake wake.Signal
	// last is the object as we last wrote it, or nil if it must be read first.
	last *coordinationv1.Lease
	// written is set once this process has written the Lease. rivalWarning reports any other writer after that.
	written      bool
	rivalWarning rate.Sometimes
}

type leaseContent struct {
	election.Lease
	notes marks.NodeNotes
}

func newLeaseWriter(c common, timing kube.LeaseTiming, wakeLocal wake.Signal) *leaseWriter {
	return &leaseWriter{common: c, timing: timing, instance: rand.Text(), wakeLocal: wakeLocal, wake: wake.NewSignal(), rivalWarning: rate.Sometimes{Interval: time.Minute}}
}

// publish sets what the Lease says. A change is written at once, except that a
// longer duration waits for the next renewal.
func (w *leaseWriter) publish(lease election.Lease, mayStretch bool, notes marks.NodeNotes) {
	lease.Instance, lease.Duration = w.instance, w.timing.Duration
	if mayStretch && !w.timing.DurationSet {
		lease.Duration = max(lease.Duration, stretchedLease)
	}
	old := w.want.Swap(&leaseContent{lease, notes})
	if old == nil || !old.Same(lease) || lease.Duration < old.Duration || !old.notes.Equal(notes) {
		w.wake.Notify()
	}
}

// setBid sets what the Lease says about outbidding. A change is written at once.
func (w *leaseWriter) setBid(bid marks.Bid) {
	if old := w.bid.Swap(&bid); old != nil && *old != bid {
		w.rewrite()
	}
}

// rewrite asks for a write now, unless there is nothing to write yet.
func (w *leaseWriter) rewrite() {
	if w.want.Load() != nil {
		w.wake.Notify()
	}
}

func (w *leaseWriter) run(ctx context.Context) {
	var renewAt time.Time // The first write waits for publish.
	for failing := false; w.wake.WaitUntil(ctx, renewAt); {
		want := w.want.Load()
		renewAt = time.Now().Add(want.Duration / 2)
		err := w.renew(ctx, want)
		if ctx.Err() != nil {
			return
		}
		w.renewed.Store(err == nil)
		w.wakeLocal.Notify()
		w.metrics.leaseHealthy.Set(metric.OneIf(err == nil))
		if err == nil {
			w.metrics.leaseRenewals.Inc()
		} else {
			w.metrics.leaseFailures.Inc()
			renewAt = time.Now().Add(w.timing.RetryPeriod)
		}
		if !failing && kube.Answered(err) {
			w.Log.Warn("cannot renew the node's Lease; trying again, and keeping the addresses that are up", zap.Error(err))
		}
		failing = err != nil
		// A link that flaps must not become a stream of writes.
		wake.Sleep(ctx, 50*time.Millisecond)
	}
}

func (w *leaseWriter) renew(ctx context.Context, want *leaseContent) error {
	ctx, cancel := context.WithTimeout(ctx, w.timing.RenewDeadline)
	defer cancel()
	err := w.write(ctx, want)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.IsInvalid(err) {
		err = w.write(ctx, want) // Someone changed or deleted it. This time it is read first.
	}
	return err
}

func (w *leaseWriter) write(ctx context.Context, want *leaseContent) (err error) {
	leases := kube.Leases.In(w.Cluster.Client, w.Cluster.Namespace)
	obj, send := w.last, leases.Update
	w.last = nil
	if obj == nil {
		obj, err = leases.Get(ctx, marks.LeasePrefix+w.Node)
		if apierrors.IsNotFound(err) {
			obj, send = &coordinationv1.Lease{}, leases.Create
		} else if err != nil {
			return err
		}
		w.checkRival(obj)
	}
	lease := want.Lease
	lease.Renewed = time.Now()
	if err := marks.EncodeLease(lease, obj); err != nil {
		return err
	}
	want.notes.Encode(obj)
	if bid := w.bid.Load(); bid != nil {
		bid.Encode(obj)
	}
	w.Cluster.Sign(obj)
	obj.ManagedFields, obj.OwnerReferences = nil, nil
	if node := w.Cluster.Nodes().Get(w.Node); node != nil {
		obj.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	}
	w.last, err = send(ctx, obj)
	w.written = w.written || err == nil
	return err
}

// checkRival warns if another agent has written the Lease since we first did.
func (w *leaseWriter) checkRival(obj *coordinationv1.Lease) {
	other, err := marks.DecodeLease(obj)
	if err == nil && other.Instance != w.instance && w.written {
		w.rivalWarning.Do(func() {
			w.Log.Error("another agent writes this node's Lease", zap.String("lease", obj.Name),
				zap.String("fix", "run one agent on each node, each with its own --node-name"))
		})
	}
}
