// Package election decides which node answers for each local address (VIP).
//
// Leases rank the candidates, and the wire decides who is alive: every node
// probes its peers by ARP or NDP, and claims a VIP only when nobody answers for
// it. Failover therefore needs no API server, and neither a lost Lease nor a
// restarted agent moves an address. Where the wire cannot tell, the live Leases
// alone decide, as in PureLB.
//
// A [Machine] is one node's side of this. It does no I/O, reads no clock and
// starts no goroutine. One goroutine drives it:
//
//	for {
//		// Sleep until something happens, or until m.NextWake().
//		// Report what changed: m.SetVIP, m.SetLease, m.SetLinks, ...
//		// Read every packet that is waiting: m.Receive.
//		for _, action := range m.Step(time.Now()) {
//			// Carry it out.
//		}
//	}
//
// Times must come from one monotonic clock. Each rule has a file: watch.go,
// trust.go, claim.go, keep.go, duplicate.go and fallback.go.
package election
