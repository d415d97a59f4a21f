//go:build linux

package kubefeed

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"purelb/internal/base/wake"
)

// recountAfter is the least time between two counts. Each reads the kernel's whole conntrack table.
const recountAfter = time.Second

// connectionCounter counts the Services' connections that pass through this node: for a metric when it is
// scraped, and for the Lease while the node is drained.
type connectionCounter struct {
	Options
	// wanted says whether the Lease should have a count, and forLease holds that once there is one.
	wanted   atomic.Bool
	forLease atomic.Pointer[int]
	wake     wake.Signal

	mu        sync.Mutex
	last      int
	err       error
	goodUntil time.Time
}

func newConnectionCounter(opts Options) *connectionCounter {
	c := &connectionCounter{Options: opts, wake: wake.NewSignal()}
	opts.Metrics.MustRegister(c)
	return c
}

var connectionsMetric = prometheus.NewDesc("purelb_lbnodeagent_service_connections",
	"Open TCP connections to service addresses that pass through this node.", nil, nil)

func (c *connectionCounter) Describe(out chan<- *prometheus.Desc) { out <- connectionsMetric }

func (c *connectionCounter) Collect(out chan<- prometheus.Metric) {
	if count, ok := c.count(); ok {
		out <- prometheus.MustNewConstMetric(connectionsMetric, prometheus.GaugeValue, float64(count))
	}
}

func (c *connectionCounter) count() (count int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start := time.Now(); !start.Before(c.goodUntil) {
		failedBefore := c.err != nil
		c.last, c.err = c.Rules.Connections()
		c.goodUntil = start.Add(max(recountAfter, min(10*time.Since(start), 10*recountAfter)))
		if c.err != nil && !failedBefore {
			c.Log.Warn("cannot count the connections that pass through this node", zap.Error(c.err))
		}
	}
	return c.last, c.err == nil
}

// note returns the count for the Lease, or nil. It never blocks.
func (c *connectionCounter) note(wanted bool) *int {
	if c.wanted.Swap(wanted) != wanted {
		c.wake.Notify()
	}
	if !wanted {
		c.forLease.Store(nil)
	}
	return c.forLease.Load()
}

// run counts while that is wanted, and notifies counted each time.
func (c *connectionCounter) run(ctx context.Context, counted wake.Signal) {
	for wake.Await(ctx, c.wake) {
		c.mu.Lock()
		c.goodUntil = time.Time{} // A count from before the drain will not do.
		c.mu.Unlock()
		for c.wanted.Load() {
			if count, ok := c.count(); ok {
				c.forLease.Store(&count)
				counted.Notify()
			}
			select {
			case <-ctx.Done():
				return
			case <-c.wake:
			case <-time.After(recountAfter):
			}
		}
	}
}
