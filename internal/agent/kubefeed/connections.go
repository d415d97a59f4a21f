//go:build linux

package kubefeed

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/agent/nft"
	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
)

const (
	// recountAfter is the least time between two counts. Each reads the kernel's whole conntrack table.
	recountAfter = time.Second
	// recountCordoned is longer, since no command waits for that count, and a cordon may last for weeks.
	recountCordoned = 10 * time.Second
)

// connectionCounter counts the Services' connections that pass through this node: for a metric when it is
// scraped, and for the Lease while the node is drained or cordoned.
type connectionCounter struct {
	common
	rules *nft.Rules
	// interval is the time between two counts for the Lease, or 0 for none. forLease holds the last such count.
	interval atomic.Int64
	forLease atomic.Pointer[leaseCount]
	wake     wake.Signal

	// mu is held during a count. Until goodUntil, last and err stand in for a new one.
	mu        sync.Mutex
	last      int
	err       error
	goodUntil time.Time
}

// leaseCount is a count, with the interval that was asked for when it began.
type leaseCount struct {
	count    int
	interval time.Duration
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
		c.last, c.err = c.rules.Connections(c.portsOnNode())
		c.goodUntil = start.Add(max(recountAfter, min(10*time.Since(start), 10*recountAfter)))
		if c.err != nil && !failedBefore {
			c.Log.Warn("cannot count the connections that pass through this node", zap.Error(c.err))
		}
	}
	return c.last, c.err == nil
}

// portsOnNode returns the TCP ports that Services have on the nodes' own addresses.
func (c *connectionCounter) portsOnNode() map[uint16]bool {
	numbers := map[uint16]bool{}
	for _, svc := range c.Cluster.Services().List() {
		for _, port := range cmp.Or(marks.ReadNodeGrant(svc), &marks.NodeGrant{}).Ports {
			if port.Protocol == corev1.ProtocolTCP {
				numbers[port.Number] = true
			}
		}
	}
	return numbers
}

// latest asks for a count at each interval, or for none if the interval is 0. It returns the last count, or nil, and never blocks.
func (c *connectionCounter) latest(interval time.Duration) *int {
	if c.interval.Swap(int64(interval)) != int64(interval) {
		c.wake.Notify()
	}
	last := c.forLease.Load()
	if last == nil || last.interval != interval {
		c.forLease.CompareAndSwap(last, nil)
		return nil
	}
	return &last.count
}

// run counts while that is wanted, and notifies counted each time.
func (c *connectionCounter) run(ctx context.Context, counted wake.Signal) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-c.wake:
			c.mu.Lock()
			c.goodUntil = time.Time{} // A count from before the drain will not do.
			c.mu.Unlock()
		}
		if interval := time.Duration(c.interval.Load()); interval > 0 {
			if count, ok := c.count(); ok {
				c.forLease.Store(&leaseCount{count, interval})
				counted.Notify()
			}
			due = time.After(interval)
		}
	}
}
