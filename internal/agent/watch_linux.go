package agent

import (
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
	silence   election.Silence
}

// Update implements [local.Source].
func (w *peerWatch) Update(now time.Time) {
	rules := w.rules.Report()
	w.election.WatchPeers(now, w.outbidder.NeedsWatch() || rules.NeedsWatch)
	w.election.KeepsConnections(rules.KeptOn)
}

// Observe implements [local.Reporter].
func (w *peerWatch) Observe(local.Event) {}

// Report implements [local.Reporter]. It looks on each turn, since no event tells of a silence that time alone has confirmed.
func (w *peerWatch) Report(time.Time) (never time.Time) {
	if silence := w.election.Silence(); !silence.Equal(w.silence) {
		w.silence = silence
		w.outbidder.SetSilence(silence)
	}
	return never
}
