//go:build linux

package local

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"purelb/election"
	"purelb/internal/base/metric"
)

type metrics struct {
	garps, garpErrors, adverts, advertErrors prometheus.Counter
	wins, losses, probes, echoes, overflows  prometheus.Counter
	localSubnets, leaseOnly                  prometheus.Gauge
	moves                                    *prometheus.CounterVec
	moveSeconds                              prometheus.Histogram
}

func newMetrics(reg prometheus.Registerer) *metrics {
	m := &metrics{
		garps:        metric.Counter(reg, "purelb_lbnodeagent_garp_sent_total", "Rounds of gratuitous ARP sent."),
		garpErrors:   metric.Counter(reg, "purelb_lbnodeagent_garp_errors_total", "Rounds of gratuitous ARP that could not be sent."),
		adverts:      metric.Counter(reg, "purelb_lbnodeagent_na_sent_total", "Unsolicited neighbour advertisements sent."),
		advertErrors: metric.Counter(reg, "purelb_lbnodeagent_na_errors_total", "Unsolicited neighbour advertisements that could not be sent."),
		wins:         metric.Counter(reg, "purelb_lbnodeagent_election_wins_total", "Local addresses that this node claimed."),
		losses:       metric.Counter(reg, "purelb_lbnodeagent_election_losses_total", "Local addresses that this node gave up although a Service still has them."),
		probes:       metric.Counter(reg, "purelb_lbnodeagent_probes_sent_total", "ARP requests and neighbour solicitations sent."),
		echoes:       metric.Counter(reg, "purelb_lbnodeagent_echoes_sent_total", "ICMP echo requests sent to other nodes."),
		overflows:    metric.Counter(reg, "purelb_lbnodeagent_socket_overflows_total", "Times that replies were lost because the agent read them too late."),
		localSubnets: metric.Gauge(reg, "purelb_election_local_subnet_count", "Subnets of this node."),
		leaseOnly:    metric.Gauge(reg, "purelb_election_lease_only_subnets", "Subnets of this node in which Leases alone decide, so that failover is slow."),
		moves:        metric.Counters(reg, "purelb_lbnodeagent_moves_total", "Addresses that this node took over from another.", "cause"),
		moveSeconds: promauto.With(reg).NewHistogram(prometheus.HistogramOpts{
			Name: "purelb_lbnodeagent_move_duration_seconds", Help: "Time from the old holder's last answer, or its becoming unfit, to the takeover.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30},
		}),
	}
	// A series that starts at 1 hides the first move from rate().
	for _, cause := range []election.Reason{
		election.HolderSilent, election.HolderLetGo, election.Drained, election.Excluded, election.NodeLost,
		election.Ineligible, election.BetterTier, election.LeaseExpired, election.Outranked, election.NoProxy,
		election.Cordoned, election.Preferred, election.Rebalanced, election.APIServerDown,
	} {
		m.moves.WithLabelValues(string(cause))
	}
	return m
}

func (m *metrics) announced(frame election.Action, err error) {
	if frame.AsReply && err == nil {
		return // The request has counted for the round.
	}
	sent, failed := m.garps, m.garpErrors
	if frame.Addr.Is6() {
		sent, failed = m.adverts, m.advertErrors
	}
	if err != nil {
		sent = failed
	}
	sent.Inc()
}
