package bgp

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"purelb/crds/bgpv1"
)

var (
	sessionUp        = prometheus.NewDesc("purelb_bgp_session_up", "1 if the session with the peer is established.", []string{"peer"}, nil)
	sessionDrops     = prometheus.NewDesc("purelb_bgp_session_drops_total", "Times that an established session with the peer was lost.", []string{"peer"}, nil)
	prefixesSent     = prometheus.NewDesc("purelb_bgp_prefixes_sent", "Prefixes advertised to the peer.", []string{"peer"}, nil)
	prefixesReceived = prometheus.NewDesc("purelb_bgp_prefixes_received", "Prefixes that the peer has sent.", []string{"peer"}, nil)
	localRoutes      = prometheus.NewDesc("purelb_bgp_local_routes", "Routes that this node originates.", nil, nil)
	exportedRoutes   = prometheus.NewDesc("purelb_bgp_exported_routes", "Learned routes installed in the kernel.", nil, nil)
)

// metrics shows the last status, so a scrape never waits for GoBGP and a peer
// that is gone leaves no series behind.
type metrics struct{ last atomic.Pointer[sample] }

type sample struct {
	status *bgpv1.NodeStatus
	drops  map[string]int
}

func (m *metrics) set(s *sample) { m.last.Store(s) }

func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{sessionUp, sessionDrops, prefixesSent, prefixesReceived, localRoutes, exportedRoutes} {
		ch <- d
	}
}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	s := m.last.Load()
	if s == nil {
		return
	}
	gauge := func(d *prometheus.Desc, v int64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(v), labels...)
	}
	// A neighbor that is held back can come in through a range with a password, and a repeated series would fail the scrape.
	byAddress := map[string]bgpv1.NeighborStatus{}
	for _, n := range s.status.Neighbors {
		// One that is shut on purpose would only raise alerts.
		if !n.AdminDown && byAddress[n.Address].State != bgpv1.StateEstablished {
			byAddress[n.Address] = n
		}
	}
	for _, n := range byAddress {
		var up int64
		if n.State == bgpv1.StateEstablished {
			up = 1
		}
		gauge(sessionUp, up, n.Address)
		gauge(prefixesSent, n.PrefixesSent, n.Address)
		gauge(prefixesReceived, n.PrefixesReceived, n.Address)
		ch <- prometheus.MustNewConstMetric(sessionDrops, prometheus.CounterValue, float64(s.drops[n.Address]), n.Address)
	}
	if rib := s.status.RIB; rib != nil {
		gauge(localRoutes, int64(rib.LocalRouteCount))
	}
	if exports := s.status.NetlinkExport; exports != nil {
		gauge(exportedRoutes, int64(exports.TotalExported))
	}
}
