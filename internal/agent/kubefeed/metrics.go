//go:build linux

package kubefeed

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	conflicts, slotSteals, affinityFallbacks, leaseRenewals, leaseFailures             prometheus.Counter
	leaseHealthy, members, subnets, withoutHolder, inConflict, selectorState, problems prometheus.Gauge
	duplicated, unanswered, arpDropped                                                 prometheus.Gauge
	winnerChanges                                                                      *prometheus.CounterVec
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &metrics{
		conflicts:         counter("purelb_lbnodeagent_conflicts_total", "Times that another host or program was found to have a service address."),
		slotSteals:        counter("purelb_lbnodeagent_announce_slot_steal_total", "Times that this node replaced another's name in an announcing annotation."),
		affinityFallbacks: counter("purelb_election_affinity_fallback_total", "Times that a Service with node affinity had no endpoint to follow."),
		leaseRenewals:     counter("purelb_election_lease_renewals_total", "Writes of this node's Lease."),
		leaseFailures:     counter("purelb_election_lease_renewal_failures_total", "Writes of this node's Lease that failed."),

		leaseHealthy:  gauge("purelb_election_lease_healthy", "1 if the last write of this node's Lease worked."),
		members:       gauge("purelb_election_member_count", "Nodes with a live Lease."),
		subnets:       gauge("purelb_election_subnet_count", "Subnets in live Leases."),
		withoutHolder: gauge("purelb_lbnodeagent_addresses_without_holder", "Local addresses that no node can hold, as this node sees it."),
		inConflict:    gauge("purelb_lbnodeagent_addresses_in_conflict", "Local addresses for which a host that is no node answers."),
		problems:      gauge("purelb_lbnodeagent_node_problems", "Problems of this node that `purelb status` shows, such as a host setting or a broken kube-proxy."),
		duplicated:    gauge("purelb_lbnodeagent_addresses_duplicated", "Local addresses that this node holds and another node has too."),
		unanswered:    gauge("purelb_lbnodeagent_addresses_unanswered", "Local addresses whose holder gives this node no ARP or NDP answer."),
		arpDropped:    gauge("purelb_lbnodeagent_arp_dropped", "1 if ARP between this node and a live peer is being dropped."),
		selectorState: gauge("purelb_lbnodeagent_selector_state", "1 if an LBNodeAgent selects this node, 0 if the defaults apply."),

		winnerChanges: with.NewCounterVec(prometheus.CounterOpts{
			Name: "purelb_election_winner_changes_total", Help: "Moves to this node, by Service.",
		}, []string{"service"}),
	}
}

func (m *metrics) leaseRenewed(err error) {
	setBool(m.leaseHealthy, err == nil)
	if err != nil {
		m.leaseFailures.Inc()
	} else {
		m.leaseRenewals.Inc()
	}
}

func setBool(g prometheus.Gauge, b bool) {
	if b {
		g.Set(1)
	} else {
		g.Set(0)
	}
}
