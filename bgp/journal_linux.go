package bgp

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/osrg/gobgp/v3/pkg/log"
	packet "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// journal is GoBGP's logger. GoBGP tells why a session failed nowhere but in
// its log, so the journal keeps that for each peer. It is called with GoBGP's
// locks held, and must not call back.
type journal struct {
	log  *zap.Logger
	wake func()
	// moved is set when a session's state or story has changed.
	moved atomic.Bool

	mu      sync.Mutex
	stories map[string]*story
}

// story is what is known of the troubles of one peer.
type story struct {
	// lost is why the last established session ended, and failed is why the
	// last attempt since then did.
	lost, failed string
	// hint is the reason given for a failure that is about to happen.
	hint string
	// dialling is when the attempt now under way began.
	dialling time.Time
	// unsigned is set if a listener refused the peer's password.
	unsigned bool
	drops    int
}

// noAnswer stands for a connection attempt that got no reply at all.
const noAnswer = "no answer from the peer"

// answerTime is how long a silent attempt goes unreported. It allows for two lost SYNs.
const answerTime = 3500 * time.Millisecond

func newJournal(l *zap.Logger, wake func()) *journal {
	return &journal{log: l.Named("gobgp"), wake: wake, stories: map[string]*story{}}
}

func (j *journal) story(peer string) story {
	j.mu.Lock()
	defer j.mu.Unlock()
	if s := j.stories[peer]; s != nil {
		return *s
	}
	return story{}
}

func (j *journal) forget(peer string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.stories, peer)
}

// prune forgets the peers that came in through a range and left without ever having a session.
func (j *journal) prune(present func(peer string) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.stories, func(peer string, s *story) bool { return s.drops == 0 && !present(peer) })
}

// cause says in plain words why the session is down, or nothing if it has not failed yet.
func (s story) cause(now time.Time, signed bool) string {
	failed := s.failed
	if !s.dialling.IsZero() && now.Sub(s.dialling) >= answerTime {
		failed = noAnswer
	}
	// A kernel drops a segment with a wrong or missing signature in silence.
	if failed == noAnswer && signed {
		failed += ": likely password mismatch, unless the peer is down or filtered"
	} else if failed == noAnswer {
		failed += ": it is down, filtered or more than one hop away, or it expects a password"
	}
	if s.lost != "" && failed != "" && failed != s.lost {
		return s.lost + "; since then: " + failed
	} else if failed != "" {
		return failed
	}
	return s.lost
}

// record updates a story from one line of GoBGP's log.
func (j *journal) record(msg string, f log.Fields) {
	var edit func(*story)
	switch msg {
	case "state changed":
		edit = func(s *story) { s.changeState(fmt.Sprint(f["old"]), fmt.Sprint(f["new"]), fmt.Sprint(f["reason"])) }
	case "try to connect":
		edit = func(s *story) { s.dialling = time.Now() }
	case "failed to connect":
		err, _ := f["Error"].(error)
		edit = func(s *story) { s.dialling, s.failed = time.Time{}, dialFailure(err) }
	case "hold timer expired":
		edit = func(s *story) { s.hint = holdTimerExpired }
	case "sent notification", "received notification":
		edit = func(s *story) { s.hint = notification(msg == "sent notification", f) }
	case "failed to set md5":
		edit = func(s *story) { s.unsigned = true }
	case "sync finished", "deferral timer expired":
	default:
		return
	}
	if peer, ok := f["Key"].(string); ok && edit != nil {
		j.mu.Lock()
		if j.stories[peer] == nil {
			j.stories[peer] = &story{}
		}
		edit(j.stories[peer])
		j.mu.Unlock()
	}
	j.moved.Store(true)
	j.wake()
}

const holdTimerExpired = "hold timer expired: nothing came from the peer for the whole hold time"

func (s *story) changeState(from, to, reason string) {
	hint := s.hint
	s.hint, s.dialling = "", time.Time{}
	switch {
	case to == packet.BGP_FSM_ESTABLISHED.String():
		s.lost, s.failed = "", ""
	case to != packet.BGP_FSM_IDLE.String():
	case from == packet.BGP_FSM_ESTABLISHED.String():
		s.drops++
		if s.lost = hint; hint == "" {
			s.lost = "the connection to the peer was closed"
		}
	case from != packet.BGP_FSM_OPENSENT.String() && from != packet.BGP_FSM_OPENCONFIRM.String():
	case hint != "":
		s.failed = hint
	case reason == "invalid-msg":
		// GoBGP does not show a NOTIFICATION that comes before the session is up.
		s.failed = "the peer refused our OPEN: likely wrong ASN (it expects another local AS), else a clash of router IDs, no family in common, or a hold time that it finds too short"
	default:
		s.failed = "the peer refused the session after connecting: it has no neighbor with our source address, is holding off after an error, or has a session with that address already"
	}
}

func notification(sent bool, f log.Fields) string {
	code, _ := f["Code"].(uint8)
	subcode, _ := f["Subcode"].(uint8)
	detail := ""
	if e, ok := f["Data"].(*packet.MessageError); ok {
		code, subcode, detail = e.TypeCode, e.SubTypeCode, e.Message
	}
	switch {
	case sent && code == packet.BGP_ERROR_OPEN_MESSAGE_ERROR && subcode == packet.BGP_ERROR_SUB_BAD_PEER_AS:
		return "wrong ASN: " + strings.TrimPrefix(detail, "as number mismatch ") + "; correct the peer's AS number"
	case sent && code == packet.BGP_ERROR_HOLD_TIMER_EXPIRED:
		return holdTimerExpired
	case sent && code == packet.BGP_ERROR_CEASE && subcode == packet.BGP_ERROR_SUB_MAXIMUM_NUMBER_OF_PREFIXES_REACHED:
		return "the peer sent more prefixes than prefixLimit.maxPrefixes allows"
	case code == packet.BGP_ERROR_HOLD_TIMER_EXPIRED:
		return "hold timer expired at the peer: it heard nothing from this node"
	}
	text := "the peer ended the session: "
	if sent {
		text = "we ended the session: "
	}
	text += packet.NewNotificationErrorCode(code, subcode).String()
	if said, _ := f["Communicated-Reason"].(string); said != "" {
		detail = said
	}
	if detail != "" {
		text += fmt.Sprintf(" %q", detail)
	}
	return text
}

func dialFailure(err error) string {
	var netErr net.Error
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return "connection refused: nothing listens on the peer's BGP port"
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return "the source address is not on this node"
	case errors.Is(err, unix.ENETUNREACH):
		return "the node has no route to the peer"
	case errors.Is(err, unix.EHOSTUNREACH):
		return "the peer is unreachable: it is down, or an external peer more than one hop away without multihop"
	case errors.As(err, &netErr) && netErr.Timeout():
		return noAnswer
	}
	var op *net.OpError
	if errors.As(err, &op) {
		err = op.Err // Without the source port, which differs each time.
	}
	return fmt.Sprint("cannot connect: ", err)
}

// listenFailure is empty for a family that the kernel lacks, which is no fault.
func listenFailure(err error) string {
	switch {
	case errors.Is(err, unix.EAFNOSUPPORT):
		return ""
	case errors.Is(err, unix.EADDRINUSE):
		return "another program has the port"
	case errors.Is(err, unix.EACCES):
		return "the agent lacks the NET_BIND_SERVICE capability"
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return "the node has no such address"
	}
	return err.Error()
}

func (j *journal) write(at func(string, ...zap.Field), msg string, f log.Fields) {
	fields := make([]zap.Field, 0, len(f))
	for k, v := range f {
		fields = append(fields, zap.String(k, fmt.Sprint(v)))
	}
	at(msg, fields...)
}

// Debug takes GoBGP's warnings too. They repeat at each attempt to connect, and
// the speaker logs each cause once.
func (j *journal) Debug(msg string, f log.Fields) {
	j.record(msg, f)
	if j.log.Core().Enabled(zap.DebugLevel) {
		j.write(j.log.Debug, msg, f)
	}
}

func (j *journal) Info(msg string, f log.Fields) { j.Debug(msg, f) }

func (j *journal) Warn(msg string, f log.Fields) {
	if msg == "prefix limit reached" {
		j.write(j.log.Warn, msg, f)
		return
	}
	j.Debug(msg, f)
}

func (j *journal) Error(msg string, f log.Fields) { j.write(j.log.Error, msg, f) }

// Fatal does not exit: GoBGP calls it for a policy that it refuses, and then returns the error.
func (j *journal) Fatal(msg string, f log.Fields) { j.Error(msg, f) }
func (j *journal) Panic(msg string, f log.Fields) { j.write(j.log.Panic, msg, f) }
func (j *journal) SetLevel(log.LogLevel)          {}

// GetLevel is always debug, the only level at which GoBGP reports failures to connect.
func (j *journal) GetLevel() log.LogLevel { return log.DebugLevel }
