package controlplane

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"purelb/election"
	"purelb/internal/agent/local"
	"purelb/internal/base"
	"purelb/internal/base/metric"
	"purelb/internal/model/marks"
)

func (f *Feed) Observe(e local.Event) {
	switch {
	case f.applied.IsZero():
	case e.Kind == local.LinksRead:
		f.linksRead = true
		f.loop.Wake.Notify()
	case e.Kind == local.ElectionChanged || slices.Contains(f.applied.Addresses, e.Action.Addr):
		f.reportAt = time.Time{}
	}
}

func (f *Feed) Report(now time.Time) time.Time {
	if f.applied.IsZero() && f.notes == nil {
		return time.Time{}
	}
	if now.Before(f.reportAt) {
		return f.reportAt
	}
	f.reportAt = now.Add(time.Second)
	notes := &marks.ControlPlane{Addresses: f.applied.Addresses, Ports: f.applied.Ports, Reserved: f.loop.Links().ReservedSubnets()}
	notes.Held = base.Filter(f.applied.Addresses, func(addr netip.Addr) bool { return f.loop.HeldOn(addr) != "" })
	f.reportHolders()
	f.holding.Store(len(notes.Held) > 0)
	var problems []string
	if f.joined || f.Credentials == nil {
		problems = base.Map(slices.Concat(f.linkProblems, f.networkProblems()), base.Problem.String)
	}
	if f.joined {
		notes.APIServer, notes.Detail = f.verdict.state, f.verdict.detail
	}
	for _, problem := range problems {
		if !slices.Contains(f.problems, problem) {
			f.Log.Error("the API server's address is in trouble", zap.String("problem", problem))
		}
	}
	f.problemCount.WithLabelValues().Set(float64(len(problems)))
	f.mu.Lock()
	f.problems = problems
	f.mu.Unlock()
	f.reportPeers()
	f.notes = notes
	if f.applied.IsZero() {
		f.notes = nil
	}
	return f.reportAt
}

func (f *Feed) networkProblems() (problems []base.Problem) {
	for _, addr := range f.applied.Addresses {
		status := f.loop.Election.Status(addr)
		if status.Deaf {
			problems = append(problems, base.Problemf("check the node's switch port, and that its gateway is up",
				"this node does not take the API server's address %s, since it hears neither its gateway nor any other host there", addr))
		}
		if mac := status.Conflict; mac != (election.MAC{}) {
			problems = append(problems, base.Problemf("if that is a control node, start purelb there; otherwise free the address, or choose another",
				"the host with MAC %s answers for the API server's address %s", mac, addr))
		}
	}
	if mac := f.loop.Election.NameClash(); mac != (election.MAC{}) {
		problems = append(problems, base.Problemf("give each its Node's name with --node-name",
			"the control node with MAC %s is also called %s, so the two cannot stand in for each other", mac, f.Node))
	}
	if f.Credentials == nil { // Otherwise the Lease reports these troubles, for every address.
		for _, trouble := range f.loop.Election.Troubles() {
			_, problem := marks.ExplainTrouble(f.Node, trouble)
			problems = append(problems, problem)
		}
	}
	return problems
}

func (f *Feed) reportHolders() {
	holders := map[netip.Addr]string{}
	for _, addr := range f.applied.Addresses {
		if f.joined || f.Credentials == nil { // A worker node does not know the holder.
			holders[addr] = f.loop.Election.Status(addr).Holder
		}
	}
	if maps.Equal(holders, f.holders) {
		return
	}
	f.held.Reset()
	for addr, holder := range holders {
		f.held.WithLabelValues(addr.String(), holder).Set(metric.OneIf(holder != ""))
		if holder != f.holders[addr] && holder != "" {
			f.Log.Info("the API server's address has a holder", zap.Stringer("address", addr), zap.String("holder", holder))
		}
	}
	f.holders = holders
}

func (f *Feed) reportPeers() {
	peers := f.loop.Election.ControlNodes()
	for _, node := range slices.Sorted(maps.Keys(peers)) {
		before, known := f.peers[node]
		if unready := peers[node].Health == election.Unready; !known || unready != (before.Health == election.Unready) {
			f.Log.Info("heard from a control node", zap.String("node", node), zap.Bool("apiServerReady", !unready))
		}
	}
	for node := range f.peers {
		if _, heard := peers[node]; !heard {
			f.Log.Warn("a control node has fallen silent", zap.String("node", node))
			f.serverReady.DeleteLabelValues(node)
		}
	}
	f.peers = maps.Clone(peers)
	if f.joined {
		peers[f.Node] = election.Fitness{Health: f.verdict.health}
	}
	for node, fitness := range peers {
		f.serverReady.WithLabelValues(node).Set(metric.OneIf(fitness.Health != election.Unready))
	}
}

// Notes returns what the node's Lease should say, or nil. The value is never changed.
func (f *Feed) Notes() *marks.ControlPlane { return f.notes }

// Trouble says what is wrong, with the fix, or else nothing.
func (f *Feed) Trouble() string {
	if len(f.problems) == 0 {
		return ""
	}
	return f.problems[0]
}
