groups:
- name: purelb
  rules:
  - alert: PureLBPoolNearlyFull
    expr: 9 * purelb_address_pool_addresses_free < ignoring (family) group_left purelb_address_pool_addresses_in_use
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The pool {{ $labels.pool }} is nearly out of {{ $labels.family }} addresses.
      description: Add a range to it. `purelb pools` shows what is in use.
  - alert: PureLBServicePending
    expr: purelb_allocator_services_pending > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Services are waiting for an address.
      description: "`purelb services` lists them, and `purelb inspect` gives the cause."
  - alert: PureLBDHCPNotRenewed
    expr: max without (instance, pod) (purelb_dhcp_leases_overdue) > 0
    for: 1m
    labels:
      severity: warning
    annotations:
      summary: The DHCP server does not renew a Service's lease.
      description: The address goes down when the lease ends. `purelb services` names the Service, and `purelb inspect` the server and the time.
  - alert: PureLBAddressWithoutHolder
    expr: max without (instance, pod) (purelb_lbnodeagent_addresses_without_holder) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: No node can answer for a Service's address.
      description: The Service has a NoHolder Event with the cause.
  - alert: PureLBAddressConflict
    expr: max without (instance, pod) (purelb_lbnodeagent_addresses_in_conflict) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: A host outside the cluster answers for a Service's address.
      description: The Service has an AddressConflict Event with that host's MAC.
  - alert: PureLBAddressDuplicated
    expr: max without (instance, pod) (purelb_lbnodeagent_addresses_duplicated) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: Two nodes answer for a Service's address.
      description: "The Service has an AddressDuplicated Event that names both nodes and the cause."
  - alert: PureLBAddressUnanswered
    expr: max without (instance, pod) (purelb_lbnodeagent_addresses_unanswered) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: A node holds a Service's address, but does not answer ARP for it.
      description: "The Service has an AddressUnanswered Event. Look for a filter on that node or in the switch."
  - alert: PureLBARPDropped
    expr: max without (instance, pod) (purelb_lbnodeagent_arp_dropped) > 0
    for: 30s
    labels:
      severity: critical
    annotations:
      summary: The network drops ARP or neighbour discovery between nodes.
      description: "`purelb status` names the nodes. Check the switch's ARP inspection and rate limit."
  - alert: PureLBAgentDown
    expr: max without (instance, pod) (purelb_controller_agent_down) > 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: The agent on {{ $labels.node }} has stopped.
      description: The node takes over no address, and those that it holds lapse. Start the agent, or delete the Node if it is gone.
  - alert: PureLBAllAgentsDown
    expr: >-
      max without (instance, pod, node) (present_over_time(purelb_election_lease_healthy[1d]))
      unless max without (instance, pod, node) (purelb_election_lease_healthy)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: No agent answers Prometheus any more.
      description: Addresses lapse without an agent. `purelb status` says which agents are running.
  - alert: PureLBNodeProblem
    expr: purelb_lbnodeagent_node_problems > 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Something on {{ $labels.instance }} keeps addresses from working.
      description: "`purelb status` names it, with the fix."
  - alert: PureLBAddressFlapping
    expr: sum without (instance, pod) (increase(purelb_election_winner_changes_total[15m])) > 6
    labels:
      severity: warning
    annotations:
      summary: The addresses of {{ $labels.service }} keep moving between nodes.
      description: Each move breaks connections. The Service's AddressMoved Events give the causes.
  - alert: PureLBAPIServerAddressUnheld
    expr: max by (address) (purelb_control_plane_address_held) == 0
    for: 1m
    labels:
      severity: critical
    annotations:
      summary: No node holds the API server's address {{ $labels.address }}.
      description: "`purelb doctor` on a control node gives the cause."
  - alert: PureLBBFDDown
    expr: purelb_bgp_bfd_up == 0 and purelb_bgp_session_up == 1
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: BGP is up from {{ $labels.instance }} to {{ $labels.peer }}, but BFD is down.
      description: "`purelb bgp sessions` gives the cause."
  - alert: PureLBBGPSessionDown
    expr: purelb_bgp_session_up == 0
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: The BGP session from {{ $labels.instance }} to {{ $labels.peer }} is down.
      description: "`purelb bgp sessions` gives the cause."
