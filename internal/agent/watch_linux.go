package agent

import (
	"slices"
	"time"

	"purelb/election"
	"purelb/internal/agent/local"
	"purelb/internal/agent/nft"
	"purelb/internal/agent/remote"
)

// peerWatch keeps the election watching the other nodes while outbidding or the rings need that, and tells
// outbidding which are silent. It runs in the local loop, and needs no API server.
type peerWatch struct {
	election  *election.Machine
	outbidder *remote.Outbidder
	rules     *nft.Rules
	silent    []string
}

// Update implements [local.Source].
func (w *peerWatch) Update(now time.Time) {
	w.election.WatchPeers(now, w.outbidder.NeedsWatch() || w.rules.Report().NeedsWatch)
}

// Observe implements [local.Reporter].
func (w *peerWatch) Observe(e local.Event) {
	if e.Kind != local.ElectionChanged {
		return
	}
	var silent []string
	for _, n := range w.election.Neighbours() {
		if !n.Alive {
			silent = append(silent, n.Node)
		}
	}
	if !slices.Equal(silent, w.silent) {
		w.silent = silent
		w.outbidder.SetSilent(silent)
	}
}

// Report implements [local.Reporter].
func (w *peerWatch) Report(time.Time) time.Time { return time.Time{} }
