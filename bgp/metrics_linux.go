package bgp

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"purelb/crds/bgpv1"
	"purelb/internal/base/metric"
)

var (
	sessionUp        = prometheus.NewDesc("purelb_bgp_session_up", "1 if the session with the peer is established.", []string{"peer"}, nil)
	sessionDrops     = prometheus.NewDesc("purelb_bgp_session_drops_total", "Times that an established session with the peer was lost.", []string{"peer"}, nil)
	prefixesSent     = prometheus.NewDesc("purelb_bgp_prefixes_sent", "Prefixes advertised to the peer.", []string{"peer"}, nil)
	prefixesReceived = prometheus.NewDesc("purelb_bgp_prefixes_received", "Prefixes that the peer has sent.", []string{"peer"}, nil)
	bfdUp            = prometheus.NewDesc("purelb_bgp_bfd_up", "1 if the BFD session with the peer is up.", []string{"peer"}, nil)
	bfdDrops         = prometheus.NewDesc("purelb_bgp_bfd_drops_total", "Times that the BFD session with the peer failed.", []string{"peer"}, nil)
	outbiddingMED    = prometheus.NewDesc("purelb_bgp_outbidding_med", "The MED that outbidding gives this node's routes, or 0.", nil, nil)
	localRoutes      = prometheus.NewDesc("purelb_bgp_local_routes", "Routes that this node originates.", nil, nil)
	exportedRoutes   = prometheus.NewDesc("purelb_bgp_exported_routes", "Learned routes installed in the kernel.", nil, nil)
)

// metrics shows the last status, so a scrape never waits for GoBGP and a peer
// that is gone leaves no series behind.
type metrics struct{ last atomic.Pointer[sample] }

type sample struct {
	status *bgpv1.NodeStatus
	drops  map[string]dropCounts
	med    uint32
}

// dropCounts counts the lost sessions with one peer.
type dropCounts struct{ bgp, bfd int }

func (m *metrics) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{sessionUp, sessionDrops, prefixesSent, prefixesReceived, bfdUp, bfdDrops, outbiddingMED, localRoutes, exportedRoutes} {
		ch <- d
	}
}

func (m *metrics) Collect(ch chan<- prometheus.Metric) {
	s := m.last.Load()
	if s == nil {
		return
	}
	gauge := func(d *prometheus.Desc, v float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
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
		gauge(sessionUp, metric.OneIf(n.State == bgpv1.StateEstablished), n.Address)
		gauge(prefixesSent, float64(n.PrefixesSent), n.Address)
		gauge(prefixesReceived, float64(n.PrefixesReceived), n.Address)
		ch <- prometheus.MustNewConstMetric(sessionDrops, prometheus.CounterValue, float64(s.drops[n.Address].bgp), n.Address)
		if n.BFD != nil {
			gauge(bfdUp, metric.OneIf(n.BFD.State == bgpv1.BFDUp), n.Address)
			ch <- prometheus.MustNewConstMetric(bfdDrops, prometheus.CounterValue, float64(s.drops[n.Address].bfd), n.Address)
		}
	}
	gauge(outbiddingMED, float64(s.med))
	if rib := s.status.RIB; rib != nil {
		gauge(localRoutes, float64(rib.LocalRouteCount))
	}
	if exports := s.status.NetlinkExport; exports != nil {
		gauge(exportedRoutes, float64(exports.TotalExported))
	}
}
