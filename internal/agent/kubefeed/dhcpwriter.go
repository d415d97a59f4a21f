//go:build linux

package kubefeed

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"purelb/dhcp"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

// expiryDelay is how long a node must have been in touch with the API server before it reports an expiry. A node
// that was cut off learns meanwhile, from the holder or the DHCP server, whether the lease has really ended.
const expiryDelay = 20 * time.Second

// dhcpWriter puts what this node has learned of each lease into the status of its Services.
type dhcpWriter struct {
	Options
	queue serviceQueue

	mu  sync.Mutex
	own map[dhcp.Key]dhcp.Record
	// inTouchSince is zero while the node is out of touch.
	inTouchSince time.Time
}

func newDHCPWriter(opts Options) *dhcpWriter {
	return &dhcpWriter{Options: opts, queue: newServiceQueue(), own: map[dhcp.Key]dhcp.Record{}}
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

func (w *dhcpWriter) run(ctx context.Context) { writeEach(ctx, w.queue, w.Log, w.write) }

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
