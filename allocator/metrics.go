package allocator

import (
	"math/big"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	leader, pending, outOfScope         prometheus.Gauge
	updates, updateErrors, statusWrites prometheus.Counter
	multi, partial, balanced, rejected  *prometheus.CounterVec
	netBoxJobs                          *prometheus.CounterVec
	pools                               *poolGauges
}

func newMetrics(registry prometheus.Registerer) *metrics {
	f := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return f.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	perPool := func(name, help string, more ...string) *prometheus.CounterVec {
		return f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"pool"}, more...))
	}
	m := &metrics{
		leader:       gauge("purelb_allocator_leader", "1 while this controller leads."),
		pending:      gauge("purelb_allocator_services_pending", "Services that lack an address that they asked for."),
		outOfScope:   gauge("purelb_servicegroups_out_of_scope", "ServiceGroups that do not count in their namespace."),
		updates:      counter("purelb_k8s_client_updates_total", "Service changes that the controller has looked at."),
		updateErrors: counter("purelb_k8s_client_update_errors_total", "Writes to Services that failed."),
		statusWrites: counter("purelb_allocator_sg_status_writes_total", "Writes to the status of pools and LBNodeAgents."),
		multi:        perPool("purelb_address_pool_multipool_allocations_total", "Allocations of one address from each range."),
		partial:      perPool("purelb_address_pool_multipool_partial_total", "Multi-pool allocations that found a range full."),
		balanced:     perPool("purelb_address_pool_balance_pools_allocations_total", "Allocations from the least used range."),
		rejected:     perPool("purelb_address_pool_allocation_rejected_total", "Allocations that were refused.", "reason"),
		netBoxJobs:   perPool("purelb_netbox_operations_total", "Operations on NetBox, by their outcome.", "operation", "result"),
		pools: &poolGauges{
			size:  prometheus.NewDesc("purelb_address_pool_size", "Addresses that the pool can hand out. Absent for NetBox.", []string{"pool"}, nil),
			inUse: prometheus.NewDesc("purelb_address_pool_addresses_in_use", "Addresses of the pool that Services have.", []string{"pool"}, nil),
			free:  prometheus.NewDesc("purelb_address_pool_addresses_free", "Free addresses of each family that the pool has.", []string{"pool", "family"}, nil),
		},
	}
	registry.MustRegister(m.pools)
	return m
}

func (m *metrics) assigned(d *decision) {
	switch {
	case d.multi:
		m.multi.WithLabelValues(d.pool.Name).Inc()
		if d.short {
			m.partial.WithLabelValues(d.pool.Name).Inc()
		}
	case d.pool.Balance:
		m.balanced.WithLabelValues(d.pool.Name).Inc()
	}
}

// endTerm leaves the gauges to the next leader.
func (m *metrics) endTerm() {
	m.leader.Set(0)
	m.pending.Set(0)
	m.outOfScope.Set(0)
	m.pools.current.Store(nil)
}

// poolGauges serves the latest survey, so that a pool that is gone leaves no series behind.
type poolGauges struct {
	size, inUse, free *prometheus.Desc
	current           atomic.Pointer[survey]
}

func (g *poolGauges) Describe(ch chan<- *prometheus.Desc) {
	ch <- g.size
	ch <- g.inUse
	ch <- g.free
}

func (g *poolGauges) Collect(ch chan<- prometheus.Metric) {
	s := g.current.Load()
	if s == nil {
		return
	}
	for _, pool := range s.cfg.Pools {
		p := s.pools[pool.Object]
		ch <- prometheus.MustNewConstMetric(g.inUse, prometheus.GaugeValue, float64(p.v4.used+p.v6.used), pool.Name)
		if p.v4.size == nil {
			continue
		}
		size, _ := new(big.Int).Add(p.v4.size, p.v6.size).Float64()
		ch <- prometheus.MustNewConstMetric(g.size, prometheus.GaugeValue, size, pool.Name)
		for family, u := range map[string]usage{"IPv4": p.v4, "IPv6": p.v6} {
			if u.size.Sign() > 0 {
				ch <- prometheus.MustNewConstMetric(g.free, prometheus.GaugeValue, float64(*u.free()), pool.Name, family)
			}
		}
	}
}
