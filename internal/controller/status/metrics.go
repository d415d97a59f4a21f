package status

import (
	"math/big"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"purelb/allocator"
	"purelb/internal/base/metric"
)

// Metrics are those of the pools. It collects from the latest Snapshot, so that a pool that is gone leaves no series behind.
type Metrics struct {
	pending, outOfScope prometheus.Gauge
	writes              prometheus.Counter
	size, inUse, free   *prometheus.Desc
	current             atomic.Pointer[Snapshot]
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	m := &Metrics{
		pending:    metric.Gauge(registry, "purelb_allocator_services_pending", "Services that lack an address that they asked for."),
		outOfScope: metric.Gauge(registry, "purelb_servicegroups_out_of_scope", "ServiceGroups that do not count in their namespace."),
		writes:     metric.Counter(registry, "purelb_allocator_sg_status_writes_total", "Writes to the status of pools and LBNodeAgents."),
		size:       prometheus.NewDesc("purelb_address_pool_size", "Addresses that the pool can hand out. Absent for NetBox and DHCP.", []string{"pool"}, nil),
		inUse:      prometheus.NewDesc("purelb_address_pool_addresses_in_use", "Addresses of the pool that Services have.", []string{"pool"}, nil),
		free:       prometheus.NewDesc("purelb_address_pool_addresses_free", "Free addresses of each family that the pool has.", []string{"pool", "family"}, nil),
	}
	registry.MustRegister(m)
	return m
}

// reset leaves the gauges to the next leader.
func (m *Metrics) reset() {
	m.pending.Set(0)
	m.outOfScope.Set(0)
	m.current.Store(nil)
}

func (m *Metrics) Describe(ch chan<- *prometheus.Desc) {
	ch <- m.size
	ch <- m.inUse
	ch <- m.free
}

func (m *Metrics) Collect(ch chan<- prometheus.Metric) {
	s := m.current.Load()
	if s == nil {
		return
	}
	for _, pool := range s.cfg.Pools {
		p := s.pools[pool.Object]
		ch <- prometheus.MustNewConstMetric(m.inUse, prometheus.GaugeValue, float64(p.v4.Used+p.v6.Used), pool.Name)
		if p.v4.Size == nil {
			continue
		}
		size, _ := new(big.Int).Add(p.v4.Size, p.v6.Size).Float64()
		ch <- prometheus.MustNewConstMetric(m.size, prometheus.GaugeValue, size, pool.Name)
		for family, u := range map[string]allocator.Usage{"IPv4": p.v4, "IPv6": p.v6} {
			if u.Size.Sign() > 0 {
				ch <- prometheus.MustNewConstMetric(m.free, prometheus.GaugeValue, float64(*u.Free()), pool.Name, family)
			}
		}
	}
}
