package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/base/safetext"
	"purelb/internal/base/wake"
)

// The components that Events name as their source. They are PureLB's.
const (
	FromController = "purelb-allocator"
	FromAgent      = "purelb-lbnodeagent"
)

const (
	// repeatWarningsAfter is below the hour for which an API server keeps Events, so a lasting
	// problem that is reported again stays visible.
	repeatWarningsAfter = 20 * time.Minute
	eventBacklog        = 1024
	maxEventMessage     = 1024
)

// Recorder writes Events in the background, and never blocks its caller. It holds them through an
// outage, paces them so that they do not delay the writes of allocation, sends warnings first, and drops
// what exceeds its backlog.
type Recorder struct {
	client           *Client
	host             string
	normal, warnings chan *pendingEvent
	rush             Rush

	mu        sync.Mutex
	warned    map[warningKey]*pendingEvent
	lastPrune time.Time
}

type pendingEvent struct {
	object                     corev1.ObjectReference
	from, typ, reason, message string
	at                         time.Time
}

type warningKey struct {
	object        corev1.ObjectReference
	reason, topic string
}

// NewRecorder starts a recorder that runs until ctx ends.
func NewRecorder(ctx context.Context, c *Client, host string) *Recorder {
	r := &Recorder{
		client: c, host: host, warned: map[warningKey]*pendingEvent{},
		normal: make(chan *pendingEvent, eventBacklog), warnings: make(chan *pendingEvent, eventBacklog),
	}
	go r.run(ctx)
	return r
}

// Normal records something that happened.
func (r *Recorder) Normal(from string, object corev1.ObjectReference, reason, message string) {
	r.rush.Add(time.Now())
	select {
	case r.normal <- &pendingEvent{object, from, corev1.EventTypeNormal, reason, message, time.Now()}:
	default:
	}
}

// Warn records a problem, and reports whether it is new. Callers may repeat themselves: the same
// words for the same object and reason are dropped for 20 minutes.
func (r *Recorder) Warn(from string, object corev1.ObjectReference, reason, message string) bool {
	return r.WarnAbout("", from, object, reason, message)
}

// WarnAbout is Warn for an object that can have several problems with one reason, such as one for each
// of its addresses. Each topic is remembered apart.
func (r *Recorder) WarnAbout(topic, from string, object corev1.ObjectReference, reason, message string) bool {
	n := &pendingEvent{object, from, corev1.EventTypeWarning, reason, message, time.Now()}
	old := func(_ warningKey, last *pendingEvent) bool { return n.at.Sub(last.at) > repeatWarningsAfter }
	r.mu.Lock()
	defer r.mu.Unlock()
	if n.at.Sub(r.lastPrune) > time.Minute {
		r.lastPrune = n.at
		maps.DeleteFunc(r.warned, old)
	}
	key := warningKey{object, reason, topic}
	if last := r.warned[key]; last != nil && last.message == message {
		return false
	}
	select {
	case r.warnings <- n:
		r.warned[key] = n
	default:
	}
	return true
}

// Resolved forgets a warning, so that it is recorded again if the problem returns.
func (r *Recorder) Resolved(object corev1.ObjectReference, reason string) {
	r.ResolvedAbout("", object, reason)
}

// ResolvedAbout is Resolved for one topic of WarnAbout.
func (r *Recorder) ResolvedAbout(topic string, object corev1.ObjectReference, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.warned, warningKey{object, reason, topic})
}

func (r *Recorder) run(ctx context.Context) {
	pace := rate.NewLimiter(20, 50)
	for ctx.Err() == nil {
		if n := r.next(ctx); n != nil && pace.Wait(ctx) == nil {
			r.write(ctx, r.event(n))
		}
	}
}

// next returns the Event to write next, or nil to be asked again. Warnings go first, and Normal Events wait
// while many Services arrive.
func (r *Recorder) next(ctx context.Context) (n *pendingEvent) {
	normal, poll := r.normal, (<-chan time.Time)(nil)
	if len(r.warnings) > 0 || r.rush.On(time.Now()) {
		normal, poll = nil, time.After(RushPoll)
	}
	select {
	case n = <-r.warnings:
	case n = <-normal:
	case <-poll:
	case <-ctx.Done():
	}
	return n
}

func (r *Recorder) write(ctx context.Context, e *corev1.Event) {
	for backoff := reconnect; ; {
		// The name is fixed, so a retry after a lost reply makes no second Event.
		_, err := Events.In(r.client, e.Namespace).Create(ctx, e)
		if err == nil {
			return
		}
		transient := !Answered(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err)
		if !transient || !wake.Sleep(ctx, backoff.Step()) {
			r.client.log.Debug("dropped an Event", zap.String("reason", e.Reason), zap.Error(err))
			return
		}
	}
}

func (r *Recorder) event(n *pendingEvent) *corev1.Event {
	namespace := cmp.Or(n.object.Namespace, metav1.NamespaceDefault)
	name := strings.TrimRight(safetext.Clip(n.object.Name, 200), ".-")
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%s.%x", name, n.at.UnixNano())},
		InvolvedObject: n.object,
		Type:           n.typ, Reason: n.reason, Message: safetext.Clip(n.message, maxEventMessage),
		Source:              corev1.EventSource{Component: n.from, Host: r.host},
		ReportingController: n.from, ReportingInstance: r.host,
		FirstTimestamp: metav1.NewTime(n.at), LastTimestamp: metav1.NewTime(n.at), Count: 1,
	}
}
