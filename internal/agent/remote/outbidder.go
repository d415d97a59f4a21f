//go:build linux

package remote

import (
	"context"
	"net"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"go.uber.org/zap"

	"purelb/bgp"
	"purelb/election"
	"purelb/internal/agent/outbid"
	"purelb/internal/agent/state"
	"purelb/internal/base/timers"
	"purelb/internal/base/wake"
)

// A node tells its peers of its MED at once, and again after pauses that grow fourfold from the first to the last.
const firstPause, lastPause = 100 * time.Millisecond, 10 * time.Second

// Outbidder joins an [outbid.Bidder] to the speaker, the state file, the Lease and the peers. Its methods are safe
// for concurrent use. They act at once and never wait for the loop, which may be busy with a thousand addresses.
type Outbidder struct {
	opts    Options
	speaker *bgp.Speaker
	wake    wake.Signal

	mu     sync.Mutex
	bidder *outbid.Bidder
	// applied and saved are what the speaker and the state file have.
	applied bgp.Outbidding
	saved   outbid.State
	// tellAt is when the peers are next told of the MED, pause is the pause after that, and toldAt the last time.
	tellAt, toldAt time.Time
	pause          time.Duration
}

func newOutbidder(opts Options, speaker *bgp.Speaker, saved state.Record) *Outbidder {
	o := &Outbidder{opts: opts, speaker: speaker, wake: wake.NewSignal(), bidder: outbid.New(time.Now(), saved.Outbidding, saved.Remote.BGP != nil)}
	o.apply(false)
	return o
}

// SetView passes on what the API server says. Call it before [Loop.SetPeering]. Only this changes [Outbidder.NeedsWatch].
func (o *Outbidder) SetView(v *outbid.View) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bidder.SetView(time.Now(), v)
	o.apply(false)
}

// SetSilence passes on which nodes do not answer.
func (o *Outbidder) SetSilence(s election.Silence) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.apply(o.bidder.SetSilence(time.Now(), s))
}

func (o *Outbidder) hear(m medMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.apply(o.bidder.Hear(time.Now(), m.Node, m.MED))
}

// NeedsWatch reports whether the other nodes must be watched.
func (o *Outbidder) NeedsWatch() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bidder.Wanted()
}

// apply passes on the bidder's state, with mu held. tell says that some peer may not know our MED.
func (o *Outbidder) apply(tell bool) {
	next := o.bidder.Outbidding()
	if next != o.applied {
		o.speaker.SetOutbidding(next)
		if o.bidder.View.Speaking {
			o.opts.Log.Info("BGP outbidding", zap.Uint32("med", next.MED), zap.String("reason", next.Reason), zap.String("detail", next.Message))
		}
	}
	if tell || next.MED != o.applied.MED {
		o.tellAt, o.pause = time.Now(), firstPause
		if next.MED == o.applied.MED { // A flood of messages must not draw a flood of answers.
			o.tellAt = o.toldAt.Add(firstPause)
		}
	}
	o.applied = next
	o.opts.Reporter.BidChanged(o.bidder.Bid())
	if current := o.bidder.State; !reflect.DeepEqual(current, o.saved) {
		o.saved = current
		o.opts.Store.Update(func(r *state.Record) { r.Outbidding = &current })
	}
	o.wake.Notify()
}

// run sends and receives the peers' messages until ctx ends. Its socket is open only while there are peers to tell.
func (o *Outbidder) run(ctx context.Context) {
	var conn *net.UDPConn
	for failed := false; ctx.Err() == nil; {
		needed, message, to, next := o.step(time.Now())
		if !needed && conn != nil {
			_ = conn.Close()
			conn = nil
		} else if needed && conn == nil {
			var err error
			conn, err = listenForMEDs(o.hear)
			if err != nil && !failed {
				o.opts.Log.Warn("cannot listen for the other nodes' MEDs, so only Leases carry them", zap.Error(err))
			}
			failed = err != nil
		}
		if conn != nil {
			message.send(conn, to)
		}
		o.wake.WaitUntil(ctx, next)
	}
	if conn != nil {
		_ = conn.Close()
	}
}

// step does what time has made due. It says whether the socket is needed, what to send now and to whom, and when to step again.
func (o *Outbidder) step(now time.Time) (needed bool, m medMessage, to []netip.Addr, next time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if due := o.bidder.NextStep(); !due.IsZero() && !now.Before(due) {
		o.bidder.Step(now)
		o.apply(false)
	}
	if !o.tellAt.IsZero() && !now.Before(o.tellAt) {
		m, to = medMessage{Node: o.opts.Node, MED: o.applied.MED}, o.bidder.Listeners()
		o.toldAt, o.tellAt, o.pause = now, now.Add(o.pause), 4*o.pause
		if o.tellAt.Sub(now) > lastPause {
			o.tellAt = time.Time{}
		}
	}
	return o.bidder.Wanted() && len(o.bidder.View.Peers) > 0, m, to, timers.Earliest(o.tellAt, o.bidder.NextStep())
}
