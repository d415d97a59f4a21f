# For `promtool test rules`. Each alert has one series that must fire it, and one that must not.
rule_files: [../../../../deploy/chart/files/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'purelb_address_pool_addresses_free{pool="tight", family="IPv4"}', values: 1x20}
  - {series: 'purelb_address_pool_addresses_free{pool="tight", family="IPv6"}', values: 1e19x20}
  - {series: 'purelb_address_pool_addresses_in_use{pool="tight"}', values: 10x20}
  - {series: 'purelb_address_pool_addresses_free{pool="roomy", family="IPv4"}', values: 5x20}
  - {series: 'purelb_address_pool_addresses_in_use{pool="roomy"}', values: 10x20}
  - {series: 'purelb_allocator_services_pending{job="stuck"}', values: 1x20}
  - {series: 'purelb_allocator_services_pending{job="busy"}', values: 0x13 1 1}
  - {series: 'purelb_lbnodeagent_addresses_without_holder{job="bad", instance="a"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_addresses_without_holder{job="bad", instance="b"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_addresses_without_holder{job="good", instance="c"}', values: 0x20}
  - {series: 'purelb_dhcp_leases_overdue{job="bad", instance="a"}', values: 1x20}
  - {series: 'purelb_dhcp_leases_overdue{job="good", instance="c"}', values: 0x14 1}
  - {series: 'purelb_lbnodeagent_node_problems{instance="a"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_node_problems{instance="booting"}', values: 0x13 1 1}
  - {series: 'purelb_lbnodeagent_addresses_in_conflict{job="bad", instance="a"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_addresses_in_conflict{job="good", instance="c"}', values: 0x20}
  - {series: 'purelb_lbnodeagent_addresses_duplicated{job="bad", instance="a"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_addresses_duplicated{job="good", instance="c"}', values: 0x20}
  - {series: 'purelb_lbnodeagent_addresses_unanswered{job="bad", instance="a"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_addresses_unanswered{job="good", instance="c"}', values: 0x20}
  - {series: 'purelb_lbnodeagent_arp_dropped{job="bad", instance="a"}', values: 1x20}
  - {series: 'purelb_lbnodeagent_arp_dropped{job="good", instance="c"}', values: 0x20}
  - {series: 'purelb_controller_agent_down{node="dead", instance="a"}', values: 1x20}
  - {series: 'purelb_controller_agent_down{node="well", instance="a"}', values: 0x20}
  - {series: 'purelb_election_lease_healthy{job="bad", instance="a"}', values: 1x5 stale}
  - {series: 'purelb_election_lease_healthy{job="good", instance="replaced"}', values: 1x5 stale}
  - {series: 'purelb_election_lease_healthy{job="good", instance="c"}', values: 1x20}
  - {series: 'purelb_election_winner_changes_total{service="ns/flaps", instance="a"}', values: 1x10 2 3 4 5 5}
  - {series: 'purelb_election_winner_changes_total{service="ns/flaps", instance="b"}', values: 1x10 2 3 4 5 5}
  - {series: 'purelb_election_winner_changes_total{service="ns/moved", instance="a"}', values: 1x10 3x10}
  - {series: 'purelb_bgp_session_up{instance="a", peer="down"}', values: 0x20}
  - {series: 'purelb_bgp_session_up{instance="a", peer="restarting"}', values: 1x14 0}
  promql_expr_test:
  - expr: ALERTS{alertstate="firing"}
    eval_time: 15m
    exp_samples:
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBDHCPNotRenewed", severity="warning", job="bad"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBPoolNearlyFull", severity="warning", pool="tight", family="IPv4"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBServicePending", severity="warning", job="stuck"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAddressWithoutHolder", severity="critical", job="bad"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAddressConflict", severity="critical", job="bad"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBNodeProblem", severity="warning", instance="a"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAddressFlapping", severity="warning", service="ns/flaps"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBBGPSessionDown", severity="warning", instance="a", peer="down"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAgentDown", severity="critical", node="dead"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAllAgentsDown", severity="critical", job="bad"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAddressDuplicated", severity="critical", job="bad"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBAddressUnanswered", severity="critical", job="bad"}'}
    - {value: 1, labels: 'ALERTS{alertstate="firing", alertname="PureLBARPDropped", severity="critical", job="bad"}'}
