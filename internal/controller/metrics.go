package controller

import (
	"github.com/prometheus/client_golang/prometheus"

	"purelb/allocator"
	"purelb/internal/base/metric"
	"purelb/internal/controller/ipam"
	"purelb/internal/controller/status"
)

type metrics struct {
	leader                             prometheus.Gauge
	updates, updateErrors              prometheus.Counter
	multi, partial, balanced, rejected *prometheus.CounterVec
	ipam                               *prometheus.CounterVec
	pools                              *status.Metrics
}

func newMetrics(registry prometheus.Registerer) *metrics {
	return &metrics{
		leader:       metric.Gauge(registry, "purelb_allocator_leader", "1 while this controller leads."),
		updates:      metric.Counter(registry, "purelb_k8s_client_updates_total", "Service changes that the controller has looked at."),
		updateErrors: metric.Counter(registry, "purelb_k8s_client_update_errors_total", "Writes to Services that failed."),
		multi:        metric.Counters(registry, "purelb_address_pool_multipool_allocations_total", "Allocations of one address from each range.", "pool"),
		partial:      metric.Counters(registry, "purelb_address_pool_multipool_partial_total", "Multi-pool allocations that found a range full.", "pool"),
		balanced:     metric.Counters(registry, "purelb_address_pool_balance_pools_allocations_total", "Allocations from the least used range.", "pool"),
		rejected:     metric.Counters(registry, "purelb_address_pool_allocation_rejected_total", "Allocations that were refused.", "pool", "reason"),
		ipam:         ipam.NewMetrics(registry),
		pools:        status.NewMetrics(registry),
	}
}

func (m *metrics) assigned(d *allocator.Decision) {
	switch {
	case d.MultiPool:
		m.multi.WithLabelValues(d.Pool.Name).Inc()
		if d.Partial {
			m.partial.WithLabelValues(d.Pool.Name).Inc()
		}
	case d.Pool.Balance:
		m.balanced.WithLabelValues(d.Pool.Name).Inc()
	}
}
