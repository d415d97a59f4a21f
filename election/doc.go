// Package election decides which node answers for each local address (VIP).
//
// Leases rank the candidates, and the wire decides who is alive. Failover therefore needs no API
// server, and neither a lost Lease nor a restarted agent moves an address. Where the wire cannot
// tell, the live Leases alone decide, as in PureLB.
//
// Three kinds of packet are used. An ICMP echo shows that a peer's kernel lives. A hello, from agent
// to agent, lists what a node holds. ARP and neighbour discovery, which switches police, do only
// what nothing else can, within a budget. "ARP" in this package stands for both.
//
// A [Machine] is one node's side of this. It does no I/O, reads no clock and starts no goroutine.
// One goroutine drives it:
//
//	for {
//		// Sleep until something happens, or until m.NextWake().
//		// Report what changed: m.SetVIP, m.SetLease, m.SetLinks, ...
//		// Read every packet that is waiting: m.Receive.
//		for _, action := range m.Step(time.Now()) {
//			// Carry it out.
//		}
//		m.Sent(time.Now())
//	}
//
// Times must come from one monotonic clock. Each rule has a file:
//
//	watch.go      is a peer alive?
//	pace.go       how long may a peer take to answer?
//	meet.go       when to call a peer that has not answered yet
//	witness.go    is this node the one that is cut off?
//	member.go     when a peer's Lease has expired
//	rank.go       which node suits a VIP best
//	holdings.go   what each peer says it holds
//	check.go      does anyone answer for a VIP?
//	trust.go      which ARP replies count
//	claim.go      when to take a VIP
//	keep.go       when to give one up
//	duplicate.go  which of two holders stays
//	audit.go      does a holder really answer?
//	announce.go   telling the clients
//	budget.go     how much ARP may be sent
//	bare.go       subnets in which a node has no address
//	fallback.go   when Leases alone decide
//	controlplane.go  the API server's address, which needs no Leases
package election
