package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"purelb/allocator"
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
	f := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	perPool := func(name, help string, more ...string) *prometheus.CounterVec {
		return f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"pool"}, more...))
	}
	return &metrics{
		leader:       f.NewGauge(prometheus.GaugeOpts{Name: "purelb_allocator_leader", Help: "1 while this controller leads."}),
		updates:      counter("purelb_k8s_client_updates_total", "Service changes that the controller has looked at."),
		updateErrors: counter("purelb_k8s_client_update_errors_total", "Writes to Services that failed."),
		multi:        perPool("purelb_address_pool_multipool_allocations_total", "Allocations of one address from each range."),
		partial:      perPool("purelb_address_pool_multipool_partial_total", "Multi-pool allocations that found a range full."),
		balanced:     perPool("purelb_address_pool_balance_pools_allocations_total", "Allocations from the least used range."),
		rejected:     perPool("purelb_address_pool_allocation_rejected_total", "Allocations that were refused.", "reason"),
		ipam:         ipam.NewMetrics(registry),
		pools:        status.NewMetrics(registry),
	}
}

func (m *metrics) assigned(d *allocator.Decision) {
	switch {
	case d.Multi:
		m.multi.WithLabelValues(d.Pool.Name).Inc()
		if d.Short {
			m.partial.WithLabelValues(d.Pool.Name).Inc()
		}
	case d.Pool.Balance:
		m.balanced.WithLabelValues(d.Pool.Name).Inc()
	}
}
