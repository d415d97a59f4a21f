//go:build linux

package kubefeed

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"purelb/dhcp"
	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// expiryDelay is how long a node must have been in touch with the API server before it reports an expiry. A node
// that was cut off learns meanwhile, from the holder or the DHCP server, whether the lease has really ended.
const expiryDelay = 20 * time.Second

// dhcpWriter puts what this node has learned of each lease into the status of its Services.
type dhcpWriter struct {
	Options
	// queue holds the keys of the Services to look at.
	queue workqueue.TypedRateLimitingInterface[string]

	mu  sync.Mutex
	own map[dhcp.Key]dhcp.Record
	// inTouchSince is zero while the node is out of touch.
	inTouchSince time.Time
}

func newDHCPWriter(opts Options) *dhcpWriter {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 5*time.Second)
	return &dhcpWriter{Options: opts, queue: workqueue.NewTypedRateLimitingQueue(retries), own: map[dhcp.Key]dhcp.Record{}}
}

// set replaces the record that had this key. r is zero if there is none now.
func (w *dhcpWriter) set(key dhcp.Key, r dhcp.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.own, key)
	if r.Identity != "" {
		w.own[r.Key] = r
	}
}

func (w *dhcpWriter) records() []dhcp.Record {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.own))
}

func (w *dhcpWriter) setInTouch(ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !ok {
		w.inTouchSince = time.Time{}
	} else if w.inTouchSince.IsZero() {
		w.inTouchSince = time.Now()
	}
}

func (w *dhcpWriter) run(ctx context.Context) {
	defer context.AfterFunc(ctx, w.queue.ShutDown)()
	for {
		key, stopped := w.queue.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		if err := w.write(ctx, key); err != nil {
			w.Log.Debug("could not record a DHCP lease; trying again", zap.String("service", key), zap.Error(err))
			w.queue.AddRateLimited(key)
			if !kube.Answered(err) {
				wake.Sleep(ctx, 500*time.Millisecond) // The next one would fail too.
			}
		} else {
			w.queue.Forget(key)
		}
		w.queue.Done(key)
	}
}

func (w *dhcpWriter) write(ctx context.Context, key string) error {
	svc := w.Cluster.Services().Get(key)
	records, news := marks.ReadDHCP(svc), false
	w.mu.Lock()
	for i, published := range records {
		switch own := w.own[published.Key]; {
		case !own.IsNews(w.Node, published):
		case own.Ended == dhcp.Expired && (w.inTouchSince.IsZero() || time.Since(w.inTouchSince) < expiryDelay):
			w.queue.AddAfter(key, time.Second)
		default:
			records[i], news = published.WithOutcome(own), true
		}
	}
	w.mu.Unlock()
	if !news {
		return nil
	}
	if conditions := marks.WithDHCP(svc.Status.Conditions, records, time.Now()); conditions != nil {
		return kube.SetConditions(ctx, w.Cluster.Client, svc, *conditions)
	}
	return nil
}
