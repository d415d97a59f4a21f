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

// expiryDelay is how long a node must have been able to reach the API server before it reports an expiry. A node
// that was cut off learns meanwhile, from the holder or the DHCP server, whether the lease has really ended.
const expiryDelay = 20 * time.Second

// dhcpWriter puts what this node has learned of each lease into the status of its Services.
type dhcpWriter struct {
	common
	queue serviceQueue

	mu  sync.Mutex // The local loop alone writes the fields below, so it may read them without mu.
	own map[dhcp.Key]dhcp.Record
	// apiReachableSince is zero while the node cannot reach the API server.
	apiReachableSince time.Time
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

func (w *dhcpWriter) setAPIReachable(ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !ok {
		w.apiReachableSince = time.Time{}
	} else if w.apiReachableSince.IsZero() {
		w.apiReachableSince = time.Now()
	}
}

func (w *dhcpWriter) write(ctx context.Context, key string) error {
	svc := w.Cluster.Services().Get(key)
	records, changed := marks.ReadDHCP(svc), false
	w.mu.Lock()
	for i, published := range records {
		switch own := w.own[published.Key]; {
		case !own.IsNews(w.Node, published):
		case own.Ended == dhcp.Expired && (w.apiReachableSince.IsZero() || time.Since(w.apiReachableSince) < expiryDelay):
			w.queue.AddAfter(key, time.Second)
		default:
			records[i], changed = published.WithOutcome(own), true
		}
	}
	w.mu.Unlock()
	if !changed {
		return nil
	}
	if conditions := marks.WithDHCP(svc.Status.Conditions, records, time.Now()); conditions != nil {
		return kube.SetConditions(ctx, w.Cluster.Client, svc, *conditions)
	}
	return nil
}
