//go:build linux

package kubefeed

import (
	"github.com/prometheus/client_golang/prometheus"

	"purelb/internal/base/metric"
)

type metrics struct {
	conflicts, slotSteals, affinityFallbacks, leaseRenewals, leaseFailures             prometheus.Counter
	leaseHealthy, members, subnets, withoutHolder, inConflict, selectorState, problems prometheus.Gauge
	duplicated, unanswered, arpDropped, dhcpOverdue                                    prometheus.Gauge
	winnerChanges, dhcpSent                                                            *prometheus.CounterVec
}

func newMetrics(reg prometheus.Registerer) *metrics {
	return &metrics{
		conflicts:         metric.Counter(reg, "purelb_lbnodeagent_conflicts_total", "Times that another host or program was found to have a service address."),
		slotSteals:        metric.Counter(reg, "purelb_lbnodeagent_announce_slot_steal_total", "Times that this node replaced another's name in an announcing annotation."),
		affinityFallbacks: metric.Counter(reg, "purelb_election_affinity_fallback_total", "Times that a Service with node affinity had no endpoint to follow."),
		leaseRenewals:     metric.Counter(reg, "purelb_election_lease_renewals_total", "Writes of this node's Lease."),
		leaseFailures:     metric.Counter(reg, "purelb_election_lease_renewal_failures_total", "Writes of this node's Lease that failed."),

		leaseHealthy:  metric.Gauge(reg, "purelb_election_lease_healthy", "1 if the last write of this node's Lease worked."),
		members:       metric.Gauge(reg, "purelb_election_member_count", "Nodes with a live Lease."),
		subnets:       metric.Gauge(reg, "purelb_election_subnet_count", "Subnets in live Leases."),
		withoutHolder: metric.Gauge(reg, "purelb_lbnodeagent_addresses_without_holder", "Local addresses that no node can hold, as this node sees it."),
		inConflict:    metric.Gauge(reg, "purelb_lbnodeagent_addresses_in_conflict", "Local addresses for which a host that is no node answers."),
		problems:      metric.Gauge(reg, "purelb_lbnodeagent_node_problems", "Problems of this node that `purelb status` shows, such as a host setting or a broken kube-proxy."),
		duplicated:    metric.Gauge(reg, "purelb_lbnodeagent_addresses_duplicated", "Local addresses that this node holds and another node has too."),
		unanswered:    metric.Gauge(reg, "purelb_lbnodeagent_addresses_unanswered", "Local addresses whose holder gives this node no ARP or NDP answer."),
		arpDropped:    metric.Gauge(reg, "purelb_lbnodeagent_arp_dropped", "1 if ARP between this node and a live peer is being dropped."),
		selectorState: metric.Gauge(reg, "purelb_lbnodeagent_selector_state", "1 if an LBNodeAgent selects this node, 0 if the defaults apply."),
		dhcpOverdue:   metric.Gauge(reg, "purelb_dhcp_leases_overdue", "Leases that this node is trying in vain to renew."),

		dhcpSent:      metric.Counters(reg, "purelb_dhcp_messages_total", "DHCP messages sent, by their type.", "type"),
		winnerChanges: metric.Counters(reg, "purelb_election_winner_changes_total", "Moves to this node, by Service.", "service"),
	}
}
