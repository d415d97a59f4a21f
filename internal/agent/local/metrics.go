//go:build linux

package local

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"purelb/election"
)

type metrics struct {
	garps, garpErrors, adverts, advertErrors prometheus.Counter
	wins, losses, probes, echoes, overflows  prometheus.Counter
	localSubnets, leaseOnly                  prometheus.Gauge
	moves                                    *prometheus.CounterVec
	moveSeconds                              prometheus.Histogram
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		garps:        counter("purelb_lbnodeagent_garp_sent_total", "Rounds of gratuitous ARP sent."),
		garpErrors:   counter("purelb_lbnodeagent_garp_errors_total", "Rounds of gratuitous ARP that could not be sent."),
		adverts:      counter("purelb_lbnodeagent_na_sent_total", "Unsolicited neighbour advertisements sent."),
		advertErrors: counter("purelb_lbnodeagent_na_errors_total", "Unsolicited neighbour advertisements that could not be sent."),
		wins:         counter("purelb_lbnodeagent_election_wins_total", "Local addresses that this node claimed."),
		losses:       counter("purelb_lbnodeagent_election_losses_total", "Local addresses that this node gave up although a Service still has them."),
		probes:       counter("purelb_lbnodeagent_probes_sent_total", "ARP requests and neighbour solicitations sent."),
		echoes:       counter("purelb_lbnodeagent_echoes_sent_total", "ICMP echo requests sent to other nodes."),
		overflows:    counter("purelb_lbnodeagent_socket_overflows_total", "Times that replies were lost because the agent read them too late."),
		localSubnets: with.NewGauge(prometheus.GaugeOpts{Name: "purelb_election_local_subnet_count", Help: "Subnets of this node."}),
		leaseOnly: with.NewGauge(prometheus.GaugeOpts{
			Name: "purelb_election_lease_only_subnets", Help: "Subnets of this node in which Leases alone decide, so that failover is slow.",
		}),
		moves: with.NewCounterVec(prometheus.CounterOpts{
			Name: "purelb_lbnodeagent_moves_total", Help: "Addresses that this node took over from another.",
		}, []string{"cause"}),
		moveSeconds: with.NewHistogram(prometheus.HistogramOpts{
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

func (m *metrics) claimed(action election.Action) {
	m.wins.Inc()
	if action.From != "" {
		m.moves.WithLabelValues(string(action.Reason)).Inc()
		m.moveSeconds.Observe(action.Took.Seconds())
	}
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
