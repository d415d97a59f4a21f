package agent

import (
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"purelb/election"
)

type metrics struct {
	additions, withdrawals, renewals, renewalErrors, restored prometheus.Counter
	garps, garpErrors, adverts, advertErrors                  prometheus.Counter
	wins, losses, conflicts, slotSteals, affinityFallbacks    prometheus.Counter
	probes, overflows, leaseRenewals, leaseFailures           prometheus.Counter

	leaseHealthy, members, subnets, localSubnets prometheus.Gauge
	withoutHolder, inConflict, selectorState     prometheus.Gauge

	moves, winnerChanges *prometheus.CounterVec
	moveSeconds          prometheus.Histogram
	leaseOnly            prometheus.Gauge
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := &metrics{
		additions:         counter("purelb_lbnodeagent_address_additions_total", "Addresses added to an interface."),
		withdrawals:       counter("purelb_lbnodeagent_address_withdrawals_total", "Addresses removed from an interface."),
		renewals:          counter("purelb_lbnodeagent_address_renewals_total", "Address lifetimes renewed."),
		renewalErrors:     counter("purelb_lbnodeagent_address_renewal_errors_total", "Renewals that the kernel refused."),
		restored:          counter("purelb_lbnodeagent_address_restorations_total", "Addresses put back after another program removed them."),
		garps:             counter("purelb_lbnodeagent_garp_sent_total", "Rounds of gratuitous ARP sent."),
		garpErrors:        counter("purelb_lbnodeagent_garp_errors_total", "Rounds of gratuitous ARP that could not be sent."),
		adverts:           counter("purelb_lbnodeagent_na_sent_total", "Unsolicited neighbour advertisements sent."),
		advertErrors:      counter("purelb_lbnodeagent_na_errors_total", "Unsolicited neighbour advertisements that could not be sent."),
		wins:              counter("purelb_lbnodeagent_election_wins_total", "Local addresses that this node claimed."),
		losses:            counter("purelb_lbnodeagent_election_losses_total", "Local addresses that this node gave up although a Service still has them."),
		conflicts:         counter("purelb_lbnodeagent_conflicts_total", "Times that another host or program was found to have a service address."),
		slotSteals:        counter("purelb_lbnodeagent_announce_slot_steal_total", "Times that this node replaced another's name in an announcing annotation."),
		affinityFallbacks: counter("purelb_election_affinity_fallback_total", "Times that a Service with node affinity had no endpoint to follow."),
		probes:            counter("purelb_lbnodeagent_probes_sent_total", "ARP requests and neighbour solicitations sent."),
		overflows:         counter("purelb_lbnodeagent_socket_overflows_total", "Times that replies were lost because the agent read them too late."),
		leaseRenewals:     counter("purelb_election_lease_renewals_total", "Writes of this node's Lease."),
		leaseFailures:     counter("purelb_election_lease_renewal_failures_total", "Writes of this node's Lease that failed."),

		leaseHealthy:  gauge("purelb_election_lease_healthy", "1 if the last write of this node's Lease worked."),
		members:       gauge("purelb_election_member_count", "Nodes with a live Lease."),
		subnets:       gauge("purelb_election_subnet_count", "Subnets in live Leases."),
		localSubnets:  gauge("purelb_election_local_subnet_count", "Subnets of this node."),
		leaseOnly:     gauge("purelb_election_lease_only_subnets", "Subnets of this node in which Leases alone decide, so that failover is slow."),
		withoutHolder: gauge("purelb_lbnodeagent_addresses_without_holder", "Local addresses that no node can hold, as this node sees it."),
		inConflict:    gauge("purelb_lbnodeagent_addresses_in_conflict", "Local addresses for which a host that is no node answers."),
		selectorState: gauge("purelb_lbnodeagent_selector_state", "1 if an LBNodeAgent selects this node, 0 if the defaults apply."),

		moves: with.NewCounterVec(prometheus.CounterOpts{
			Name: "purelb_lbnodeagent_moves_total", Help: "Addresses that this node took over from another.",
		}, []string{"cause"}),
		winnerChanges: with.NewCounterVec(prometheus.CounterOpts{
			Name: "purelb_election_winner_changes_total", Help: "Moves to this node, by Service.",
		}, []string{"service"}),
		moveSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "purelb_lbnodeagent_move_duration_seconds", Help: "Time from the old holder's last answer, or its becoming unfit, to the takeover.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30},
		}),
	}
	// A series that starts at 1 hides the first move from rate().
	for _, cause := range []election.Reason{
		election.HolderSilent, election.HolderLetGo, election.Drained, election.Excluded, election.NodeLost,
		election.Ineligible, election.BetterTier, election.LeaseExpired, election.Outranked,
	} {
		m.moves.WithLabelValues(string(cause))
	}
	return m
}

func (m *metrics) moved(action election.Action, services []string) {
	m.moves.WithLabelValues(string(action.Reason)).Inc()
	m.moveSeconds.Observe(action.Took.Seconds())
	for _, key := range services {
		m.winnerChanges.WithLabelValues(key).Inc()
	}
}

func (m *metrics) announced(addr netip.Addr, err error) {
	sent, failed := m.garps, m.garpErrors
	if addr.Is6() {
		sent, failed = m.adverts, m.advertErrors
	}
	if err != nil {
		sent = failed
	}
	sent.Inc()
}

func (m *metrics) leaseRenewed(err error) {
	setBool(m.leaseHealthy, err == nil)
	if err != nil {
		m.leaseFailures.Inc()
	} else {
		m.leaseRenewals.Inc()
	}
}

func (m *metrics) setModes(modes map[netip.Prefix]election.Mode) {
	slow := 0
	for _, mode := range modes {
		if mode != election.Wire {
			slow++
		}
	}
	m.localSubnets.Set(float64(len(modes)))
	m.leaseOnly.Set(float64(slow))
}

func setBool(g prometheus.Gauge, b bool) {
	if b {
		g.Set(1)
	} else {
		g.Set(0)
	}
}
