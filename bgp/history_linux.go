package bgp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	packet "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// histories records why each peer's session is down. GoBGP calls it with locks held, so it must not call back.
type histories struct {
	wake func()
	// changed is set when a session's state or history has changed.
	changed atomic.Bool

	mu    sync.Mutex
	peers map[string]history
}

// history is what is known of the failures of one peer.
type history struct {
	up bool
	// lost is why the last established session ended, and failed is why the last attempt since then did.
	lost, failed string
	// ending is why the established session is about to end.
	ending string
	// dialling is when the attempt now under way began.
	dialling time.Time
	// unsigned is set if a listener refused the peer's password.
	unsigned bool
	drops    int
}

const (
	noAnswer = "no answer from the peer"
	refused  = "the peer refused the session after connecting: it has no neighbor with our source address, is holding off after an error, or has a session with that address already"
	// answerTime is how long an unanswered attempt goes unreported. It allows for two lost SYNs.
	answerTime = 3500 * time.Millisecond
)

func (hs *histories) of(peer string) history {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	return hs.peers[peer]
}

func (hs *histories) update(peer string, edit func(*history)) {
	hs.mu.Lock()
	h := hs.peers[peer]
	edit(&h)
	hs.peers[peer] = h
	hs.mu.Unlock()
	hs.changed.Store(true)
	hs.wake()
}

func (hs *histories) forget(which func(peer string, h history) bool) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	maps.DeleteFunc(hs.peers, which)
}

// cause says in plain words why the session is down, or nothing if it has not failed yet.
func (h history) cause(now time.Time, signed bool) string {
	failed := h.failed
	if !h.dialling.IsZero() && now.Sub(h.dialling) >= answerTime {
		failed = noAnswer
	}
	// A kernel drops a segment with a wrong or missing signature in silence.
	if failed == noAnswer && signed {
		failed += ": likely password mismatch, unless the peer is down or filtered"
	} else if failed == noAnswer {
		failed += ": it is down, filtered or more than one hop away, or it expects a password"
	}
	if h.lost != "" && failed != "" && failed != h.lost {
		return h.lost + "; since then: " + failed
	}
	return cmp.Or(failed, h.lost)
}

func (hs *histories) stateChanged(e *apiutil.WatchEventMessage_PeerEvent, _ time.Time) {
	if e.Type != apiutil.PEER_EVENT_STATE {
		return
	}
	hs.update(e.Peer.State.NeighborAddress.String(), func(h *history) {
		wasUp := h.up
		h.up = e.Peer.State.SessionState == packet.BGP_FSM_ESTABLISHED
		switch {
		case h.up:
			h.lost, h.failed, h.dialling = "", "", time.Time{}
		case e.Peer.State.DisconnectReason == api.PeerState_DISCONNECT_REASON_DECONFIGURED:
			*h = history{unsigned: h.unsigned}
		case wasUp:
			h.lost, h.ending = cmp.Or(h.ending, "the connection to the peer was closed"), ""
			h.drops++
		case e.Peer.State.DisconnectReason == api.PeerState_DISCONNECT_REASON_READ_FAILED:
			h.failed = refused
		}
	})
}

// logHandler is GoBGP's logger. An attempt to connect raises no event, and the event for a session
// with graceful restart hides its NOTIFICATION, so the handler takes those two things from the log.
type logHandler struct {
	log       *zap.Logger
	histories *histories
	attrs     []slog.Attr
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }
func (l logHandler) WithGroup(string) slog.Handler          { return l }

func (l logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.attrs = slices.Concat(l.attrs, attrs)
	return l
}

func (l logHandler) Handle(_ context.Context, r slog.Record) error {
	r.AddAttrs(l.attrs...)
	if edit := historyEdit(r); edit != nil {
		l.histories.update(attribute(r, "Key").String(), edit)
	}
	// GoBGP's warnings repeat at each attempt to connect, and the speaker logs each cause once.
	level := zap.DebugLevel
	if r.Level >= slog.LevelError || r.Message == "prefix limit reached" {
		level = zap.WarnLevel
	}
	if entry := l.log.Check(level, r.Message); entry != nil {
		var fields []zap.Field
		for a := range r.Attrs {
			fields = append(fields, zap.Stringer(a.Key, a.Value.Resolve()))
		}
		entry.Write(fields...)
	}
	return nil
}

func attribute(r slog.Record, key string) slog.Value {
	for a := range r.Attrs {
		if a.Key == key {
			return a.Value.Resolve()
		}
	}
	return slog.StringValue("")
}

// historyEdit returns what a line of GoBGP's log adds to its peer's history, or nil.
func historyEdit(r slog.Record) func(*history) {
	switch r.Message {
	case "try to connect":
		return func(h *history) { h.dialling = time.Now() }
	case "outgoing connection established", "stop connect loop":
		return func(h *history) { h.dialling = time.Time{} }
	case "failed to connect":
		return func(h *history) { h.dialling, h.failed = time.Time{}, dialFailure(attribute(r, "Error").String()) }
	case "outgoing connection IO error":
		return func(h *history) { h.failed = refused }
	case "failed to set md5":
		return func(h *history) { h.unsigned = true }
	case "sent notification", "received notification":
		cause := notification(r)
		if attribute(r, "State").String() == packet.BGP_FSM_ESTABLISHED.String() {
			// The session that is up does not end for the loss of a second connection.
			return func(h *history) { h.ending = cmp.Or(cause, h.ending) }
		}
		return func(h *history) { h.failed = cmp.Or(cause, h.failed) }
	}
	return nil
}

// notification explains a NOTIFICATION. It is empty for one that only closes the second of two connections.
func notification(r slog.Record) string {
	number := func(key string) uint8 {
		n, _ := attribute(r, key).Any().(int64)
		return uint8(n)
	}
	sent, code := r.Message == "sent notification", packet.NewNotificationErrorCode(number("Code"), number("Subcode"))
	is := func(c, subcode uint8) bool { return code == packet.NewNotificationErrorCode(c, subcode) }
	wrongAS, silence := is(packet.BGP_ERROR_OPEN_MESSAGE_ERROR, packet.BGP_ERROR_SUB_BAD_PEER_AS), number("Code") == packet.BGP_ERROR_HOLD_TIMER_EXPIRED
	switch {
	case is(packet.BGP_ERROR_CEASE, packet.BGP_ERROR_SUB_CONNECTION_COLLISION_RESOLUTION):
		return ""
	case sent && wrongAS:
		return "wrong ASN: the peer is not in the AS that we expect; correct the peer's AS number"
	case wrongAS:
		return "the peer refused our OPEN: wrong ASN, it expects another local AS"
	case sent && is(packet.BGP_ERROR_FSM_ERROR, 1): // GoBGP does not show a NOTIFICATION that comes in place of an OPEN.
		return "the peer refused our OPEN: likely wrong ASN (it expects another local AS), else a clash of router IDs, no family in common, or a hold time that it finds too short"
	case sent && silence:
		return "hold timer expired: nothing came from the peer for the whole hold time"
	case silence:
		return "hold timer expired at the peer: it heard nothing from this node"
	case sent && is(packet.BGP_ERROR_CEASE, packet.BGP_ERROR_SUB_MAXIMUM_NUMBER_OF_PREFIXES_REACHED):
		return "the peer sent more prefixes than prefixLimit.maxPrefixes allows"
	}
	text := "the peer ended the session: " + code.String()
	if sent {
		text = "we ended the session: " + code.String()
	}
	if reason := attribute(r, "Communicated-Reason").String(); reason != "" {
		text += fmt.Sprintf(" %q", reason)
	}
	return text
}

// dialFailure explains the text of an error from net.Dial.
func dialFailure(text string) string {
	// What comes before the last colon has the source port, which differs each time.
	switch reason := strings.TrimSpace(text[strings.LastIndex(text, ":")+1:]); reason {
	case unix.ECONNREFUSED.Error():
		return "connection refused: nothing listens on the peer's BGP port"
	case unix.EADDRNOTAVAIL.Error():
		return "the source address is not on this node"
	case unix.ENETUNREACH.Error():
		return "the node has no route to the peer"
	case unix.EHOSTUNREACH.Error():
		return "the peer is unreachable: it is down, or an external peer more than one hop away without multihop"
	case unix.ETIMEDOUT.Error(), os.ErrDeadlineExceeded.Error():
		return noAnswer
	default:
		return "cannot connect: " + reason
	}
}
