//go:build linux

package kubefeed

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/bgpv1"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
)

const (
	// statusPause lets the changes of one moment go out in one write.
	statusPause = 100 * time.Millisecond
	// shutdownLimit is how long a stopping agent waits for the API server.
	shutdownLimit = 2 * time.Second
)

// bgpStatusWriter keeps this node's BGPNodeStatus.
type bgpStatusWriter struct {
	common
	api  kube.Resource[bgpv1.BGPNodeStatus]
	wake wake.Signal

	// request is nil until the configuration is known, and speaker while there is no session.
	request atomic.Pointer[bgpStatusRequest]
	speaker atomic.Pointer[bgpv1.NodeStatus]

	// stored is the object as last seen, or nil if there is none. It counts only if known is set.
	stored *bgpv1.BGPNodeStatus
	known  bool
	// written is the last status that was written, after withoutRetryStates, and writtenAt is when.
	written   *bgpv1.NodeStatus
	writtenAt time.Time
}

type bgpStatusRequest struct {
	node *corev1.Node
	// heartbeat is 0 if the node should have no status.
	heartbeat time.Duration
	problems  []model.Problem
}

func newBGPStatusWriter(c common) *bgpStatusWriter {
	return &bgpStatusWriter{common: c, api: kinds.BGPNodeStatuses.In(c.Cluster.Client, ""), wake: wake.NewSignal()}
}

func (w *bgpStatusWriter) setRequest(r bgpStatusRequest) {
	w.request.Store(&r)
	w.wake.Notify()
}

// maxLocalRoutes keeps the object small. The speaker reports every route, since cordoned nodes need to know of each.
const maxLocalRoutes = 500

func (w *bgpStatusWriter) setSpeaker(s *bgpv1.NodeStatus) {
	if s != nil && s.RIB != nil && len(s.RIB.LocalRoutes) > maxLocalRoutes {
		short, rib := *s, *s.RIB
		rib.LocalRoutes, rib.Truncated = rib.LocalRoutes[:maxLocalRoutes], true
		short.RIB, s = &rib, &short
	}
	w.speaker.Store(s)
	w.wake.Notify()
}

func (w *bgpStatusWriter) run(ctx context.Context) {
	// Writes outlast ctx: after one that was cut short, the write at shutdown would not know the object's version.
	writes, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(shutdownLimit, cancel) })
	var reported string
	for next := time.Hour; ; {
		w.wake.Wait(ctx, next)
		if !wake.Sleep(ctx, statusPause) {
			w.writeShutdown(writes)
			return
		}
		var err error
		next, err = w.sync(ctx, writes)
		if err != nil {
			w.known, next = false, time.Second
			switch {
			case apierrors.IsConflict(err):
				next = 0
			case !kube.Answered(err): // The client logs an outage.
			case err.Error() == reported:
				next = 10 * time.Second
			default:
				reported = err.Error()
				w.Log.Warn("cannot write this node's BGPNodeStatus; trying again", zap.Error(err))
			}
		}
	}
}

// sync makes the object match the request and the speaker, and returns the time until its next heartbeat.
func (w *bgpStatusWriter) sync(reads, writes context.Context) (time.Duration, error) {
	request, speaker := w.request.Load(), w.speaker.Load()
	const never = 24 * time.Hour
	if request == nil {
		return never, nil
	}
	if !w.known {
		stored, err := w.api.Get(reads, w.Node)
		if kube.IgnoreNotFound(err) != nil {
			return 0, err
		}
		w.stored, w.known, w.written = stored, true, nil
	}
	if request.heartbeat == 0 {
		return never, w.remove(writes)
	}
	if speaker == nil && model.FirstError(request.problems) == nil {
		return never, nil // The speaker is about to report.
	}
	status := w.compose(request, speaker)
	if left := request.heartbeat - time.Since(w.writtenAt); left > 0 && reflect.DeepEqual(withoutRetryStates(status), w.written) {
		return left, nil
	}
	if w.stored == nil {
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: w.Node, UID: request.node.UID}
		stored, err := w.api.Create(writes, &bgpv1.BGPNodeStatus{ObjectMeta: metav1.ObjectMeta{Name: w.Node, OwnerReferences: []metav1.OwnerReference{owner}}})
		if err != nil {
			return 0, err
		}
		w.stored = stored
	}
	return request.heartbeat, w.write(writes, status)
}

func (w *bgpStatusWriter) remove(ctx context.Context) error {
	if w.stored != nil {
		if err := kube.IgnoreNotFound(w.api.Delete(ctx, w.Node, w.stored.UID)); err != nil {
			return err
		}
	}
	w.stored, w.written = nil, nil
	return nil
}

func (w *bgpStatusWriter) compose(request *bgpStatusRequest, speaker *bgpv1.NodeStatus) bgpv1.NodeStatus {
	var s bgpv1.NodeStatus
	if speaker != nil {
		s = *speaker
	}
	s.NodeName, s.HeartbeatSeconds, s.Conditions = w.Node, int32(request.heartbeat/time.Second), slices.Clone(s.Conditions)
	configured := metav1.Condition{Type: bgpv1.ConditionConfigured, Status: metav1.ConditionTrue, Reason: "Applied", Message: model.Summary(request.problems)}
	if problem := model.FirstError(request.problems); problem != nil {
		configured.Status, configured.Reason = metav1.ConditionFalse, problem.Reason
		setUnready(&s, "Degraded", problem.String())
	}
	s.Conditions = append(s.Conditions, configured)
	return s
}

func setUnready(s *bgpv1.NodeStatus, reason, message string) {
	s.Healthy = false
	meta.RemoveStatusCondition(&s.Conditions, bgpv1.ConditionReady)
	s.Conditions = slices.Insert(s.Conditions, 0, metav1.Condition{Type: bgpv1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: message})
}

// withoutRetryStates leaves out what is not worth a write: a session that keeps failing for
// one cause goes round its states every few seconds.
func withoutRetryStates(s bgpv1.NodeStatus) *bgpv1.NodeStatus {
	s.Neighbors = slices.Clone(s.Neighbors)
	for i := range s.Neighbors {
		if s.Neighbors[i].State != bgpv1.StateEstablished {
			s.Neighbors[i].State = ""
		}
	}
	return &s
}

func (w *bgpStatusWriter) write(ctx context.Context, status bgpv1.NodeStatus) error {
	now, obj := metav1.Now(), *w.stored
	obj.Status = status
	obj.Status.LastUpdated, obj.Status.Conditions = &now, kube.WithTransitionTimes(status.Conditions, w.stored.Status.Conditions, now)
	stored, err := w.api.UpdateStatus(ctx, &obj)
	if err == nil {
		w.stored, w.written, w.writtenAt = stored, withoutRetryStates(status), now.Time
	}
	return err
}

// writeShutdown says that the sessions are about to end.
func (w *bgpStatusWriter) writeShutdown(ctx context.Context) {
	if !w.known || w.written == nil {
		return
	}
	status := w.stored.Status
	setUnready(&status, "AgentShutdown", "the agent has stopped")
	for i := range status.Neighbors {
		n := &status.Neighbors[i]
		n.State, n.SessionUpSince, n.PrefixesSent, n.PrefixesReceived, n.LastError = "Idle", nil, 0, 0, "the agent has stopped"
	}
	_ = w.write(ctx, status) // Otherwise readers see the heartbeat lapse.
}
