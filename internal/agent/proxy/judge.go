// Package proxy finds out whether this node's kube-proxy works. purelb only draws traffic to a node,
// so an address on a node whose kube-proxy has no rules for it is dead.
//
// [Watch] reads the rules and asks the health port. A [Judge], which is pure, weighs that against
// the Services and the other nodes. It needs evidence: a closed health port alone is none, since the
// rules outlive a restart, and a cluster may have no kube-proxy at all.
package proxy

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"purelb/internal/agent/nft"
	"purelb/internal/model/marks"
)

const (
	// Interval is how often to observe and to judge.
	Interval = 2 * time.Second
	// After doubtAfter with a fault, a node stops telling its peers that its proxy works. After unfitAfter
	// it is unfit, if a peer still does. The gap keeps a fault that all nodes share from moving anything.
	doubtAfter = 3 * time.Second
	unfitAfter = 7 * time.Second
	// outageGrace is how long kube-proxy may take to reconnect once the API server is back. After repeated
	// outages it waits up to a minute before it resumes its watch, and as long again before it lists afresh.
	outageGrace = 135 * time.Second
)

// Health is what kube-proxy's health port says.
type Health uint8

const (
	// Silent: the port does not answer.
	Silent Health = iota
	// Starting: kube-proxy has not yet written its rules.
	Starting
	// Failing: kube-proxy has long failed to write a change.
	Failing
	// Synced: kube-proxy has written every change that it knows of.
	Synced
)

// Observation is what [Watch] sees.
type Observation struct {
	nft.ProxyRules
	// Hidden is set if there may be rules that we cannot read, as under legacy iptables.
	Hidden bool
	// Replaced is set if another program seems to do kube-proxy's work on this node.
	Replaced bool
	Health   Health
	// DeadSince is set once the port has stopped answering, for as long as the rules have not changed since.
	DeadSince time.Time
}

func (o Observation) hasRules() bool { return o.IPv4 || o.IPv6 }

// Evidence is all that a [Judge] goes by.
type Evidence struct {
	Observation
	// Wanted yields the addresses that kube-proxy should have rules for.
	Wanted iter.Seq[netip.Addr]
	// ChangedAt is when a Service's spec or endpoints last changed, and OutageAt when the API server was last away.
	ChangedAt, OutageAt time.Time
	// PeerWorks is set if another node says that its kube-proxy works.
	PeerWorks bool
}

// Judge decides what a node says of its kube-proxy. Start it with the State that the node last published.
type Judge struct {
	State marks.ProxyState
	// Fault is set once one has lasted. It is also the State, unless no other node does better.
	Fault marks.ProxyState

	started      bool
	saw4, saw6   bool
	addrs        int
	faultSince   time.Time
	noPeerSeenAt time.Time
}

// Step weighs new evidence.
func (j *Judge) Step(now time.Time, e Evidence) {
	first, progress := !j.started, len(e.Addrs) != j.addrs
	j.started, j.saw4, j.saw6, j.addrs = true, j.saw4 || e.IPv4, j.saw6 || e.IPv6, len(e.Addrs)
	fault := j.findFault(e)
	if first && j.State == marks.ProxyStale && fault == "" && e.hasRules() {
		j.faultSince = now.Add(-unfitAfter) // The Services are not known yet. The next step tells whether that still holds.
		return
	}
	if !e.PeerWorks {
		j.noPeerSeenAt = now
	}
	switch {
	case fault == "":
		j.faultSince, j.State, j.Fault = time.Time{}, "", ""
		if !e.Replaced && (e.hasRules() || e.Hidden && e.Health == Synced) {
			j.State = marks.ProxyWorking
		}
		return
	case first && fault == marks.ProxyNotStarted:
		j.faultSince = now.Add(-unfitAfter) // A node that has just booted must take nothing meanwhile.
	case fault == marks.ProxyStale && !j.State.Unfit() && (progress || now.Sub(e.OutageAt) < outageGrace), j.faultSince.IsZero():
		j.faultSince = now
	}
	lasted := now.Sub(j.faultSince)
	if lasted < doubtAfter && !first {
		return
	}
	j.State, j.Fault = "", ""
	if lasted >= unfitAfter && now.Sub(j.noPeerSeenAt) >= doubtAfter {
		j.State, j.Fault = fault, fault
	} else if lasted >= unfitAfter && fault != marks.ProxyNotStarted {
		j.Fault = fault
	}
}

func (j *Judge) findFault(e Evidence) marks.ProxyState {
	switch {
	case e.Replaced:
		return ""
	case !e.hasRules() && (j.saw4 || j.saw6) && !e.Hidden:
		return marks.ProxyRulesGone
	case !e.hasRules() && !e.Hidden && (e.Health == Silent || e.Health == Starting):
		return marks.ProxyNotStarted
	case e.Health == Failing, !e.DeadSince.IsZero() && e.ChangedAt.After(e.DeadSince):
		return marks.ProxyStale
	case !e.hasRules():
		return ""
	}
	for addr := range e.Wanted {
		_, found := slices.BinarySearchFunc(e.Addrs, addr, netip.Addr.Compare)
		if !found && (addr.Is4() && j.saw4 || addr.Is6() && j.saw6) {
			return marks.ProxyStale
		}
	}
	return ""
}
