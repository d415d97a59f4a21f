// Package status writes the status of pools, LBNodeAgents and BGPConfigurations, with their Events and metrics.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/allocator"
	mlb "purelb/crds/metallbv1beta1"
	"purelb/crds/purelbv2"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
)

const (
	// passGap makes a burst of allocations cost one status write a second.
	passGap = time.Second
	// After lastingFailures writes in a row have failed for one object, it gets a warning, and one attempt for each slowRetry.
	lastingFailures = 3
	slowRetry       = 10 * time.Second

	// ReasonWriteFailed is the reason of the Event on an object whose status cannot be written.
	ReasonWriteFailed = "StatusWriteFailed"
)

// Writer keeps the status of pools, LBNodeAgents and BGPConfigurations current, and writes only what changed.
type Writer struct {
	Cluster *kube.Cluster
	Log     *zap.Logger
	Metrics *Metrics
	// Due is notified when Snapshot may have something new to say.
	Due      wake.Signal
	Snapshot func() *Snapshot

	// last has the outcome of the last pass for each object, and next that of the current pass.
	last, next map[corev1.ObjectReference]outcome
	// speakers is nil until there is a BGPConfiguration.
	speakers *kube.Cache[speakerReport]
}

// outcome is what came of the last attempt to write one object's status.
type outcome struct {
	generation int64
	// statusJSON is the status that was to be written, in a form that all kinds share.
	statusJSON string
	// reported is set once the Events for that status are out, and written once the API server has it.
	reported, written bool
	// failures counts the attempts in a row that the API server refused. No attempt is made before retryAt.
	failures int
	retryAt  time.Time
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context) {
	defer w.Metrics.reset()
	for wake.Await(ctx, w.Due) {
		if err := w.pass(ctx, w.Snapshot()); err != nil {
			w.Log.Debug("cannot write a status; trying again", zap.Error(err))
			w.Due.Notify()
		}
		wake.Sleep(ctx, passGap)
	}
}

func (w *Writer) pass(ctx context.Context, s *Snapshot) error {
	w.Metrics.current.Store(s)
	w.Metrics.pending.Set(float64(s.pending))
	w.next = map[corev1.ObjectReference]outcome{}
	defer func() { w.last = w.next }()

	errs := []error{w.putIPAddressPools(ctx, s), w.passBGP(ctx, s)}
	outOfScope := 0
	for _, sg := range s.cfg.Objects.ServiceGroups {
		status := s.groupStatus(sg)
		if status.Conditions[0].Reason == model.ReasonOutOfScope {
			outOfScope++
		}
		errs = append(errs, putStatus(ctx, w, kinds.ServiceGroups, sg, status, func(sg *purelbv2.ServiceGroup) (*purelbv2.ServiceGroupStatus, *[]metav1.Condition) {
			return &sg.Status, &sg.Status.Conditions
		}))
	}
	w.Metrics.outOfScope.Set(float64(outOfScope))
	for _, a := range s.cfg.Objects.LBNodeAgents {
		errs = append(errs, putStatus(ctx, w, kinds.LBNodeAgents, a, s.agentStatus(a, w.Cluster.Nodes()), func(a *purelbv2.LBNodeAgent) (*purelbv2.LBNodeAgentStatus, *[]metav1.Condition) {
			return &a.Status, &a.Status.Conditions
		}))
	}
	return errors.Join(errs...)
}

// putStatus makes obj's status equal want, whose first condition is Ready. parts finds the status and
// its conditions in an object. finish fills in what depends on the stored status.
func putStatus[T, S any](ctx context.Context, w *Writer, kind kube.Kind[T], obj *T, want S, parts func(*T) (*S, *[]metav1.Condition), finish ...func(before S, status *S)) error {
	ref, generation := kind.Ref(obj), any(obj).(metav1.Object).GetGeneration()
	o := w.last[ref]
	defer func() { w.next[ref] = o }()
	text, _ := json.Marshal(want) // An API type always encodes.
	if o.generation != generation || o.statusJSON != string(text) {
		o.generation, o.statusJSON, o.reported, o.written = generation, string(text), false, false
	}
	if o.written || o.reported && time.Now().Before(o.retryAt) {
		return nil
	}
	api := kind.In(w.Cluster.Client, ref.Namespace)
	live, err := api.Get(ctx, ref.Name)
	if err != nil {
		return w.countFailure(ref, &o, kube.IgnoreNotFound(err))
	}
	if kind.Ref(live) != ref {
		return nil // The object was deleted and made again, and the next snapshot has the new one.
	}
	status, conditions := parts(live)
	before, earlier := *status, *conditions
	*status = want
	*conditions = stamped(*conditions, earlier, generation)
	for _, f := range finish {
		f(before, status)
	}
	if !reflect.DeepEqual(before, *status) {
		_, err = api.UpdateStatus(ctx, live)
		w.Metrics.writes.Inc()
	}
	if len(*conditions) > 0 && !o.reported {
		w.reportReady(ref, (*conditions)[0], meta.FindStatusCondition(earlier, "Ready"), w.last[ref].generation)
	}
	// PureLB's older CRDs have no status subresource. Their users get the Events alone.
	err = kube.IgnoreNotFound(err)
	o.reported, o.written = true, err == nil
	return w.countFailure(ref, &o, err)
}

// countFailure returns err, and warns once the API server has refused several attempts in a row.
// An API server that does not answer at all is reported by the client.
func (w *Writer) countFailure(ref corev1.ObjectReference, o *outcome, err error) error {
	if err == nil {
		o.failures, o.retryAt = 0, time.Time{}
		w.Cluster.Events.Resolved(ref, ReasonWriteFailed)
	} else if kube.Answered(err) && !apierrors.IsConflict(err) {
		o.failures++
		if o.failures >= lastingFailures {
			o.retryAt = time.Now().Add(slowRetry)
			Warn(w.Cluster, w.Log, ref, ReasonWriteFailed, "cannot write the status, so what it shows is out of date; trying again: "+err.Error())
		}
	}
	return err
}

// stamped returns conditions with their generation, and with the time of each one's last change.
func stamped(conditions, earlier []metav1.Condition, generation int64) []metav1.Condition {
	conditions = kube.WithTransitionTimes(conditions, earlier, metav1.Now())
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration = generation
		if old := meta.FindStatusCondition(earlier, c.Type); old != nil && c.Reason == allocator.ReasonUnchecked && old.ObservedGeneration == generation {
			*c = *old // The last leader's finding stands until we have our own.
		}
	}
	return conditions
}

// reportReady gives an Event for each new problem, and for each version of a pool that is accepted.
func (w *Writer) reportReady(ref corev1.ObjectReference, ready metav1.Condition, stored *metav1.Condition, reportedGeneration int64) {
	switch ready.Status {
	case metav1.ConditionFalse:
		Warn(w.Cluster, w.Log, ref, eventReason(ref.Kind, ready.Reason), ready.Message)
	case metav1.ConditionTrue:
		if stored != nil && stored.Reason == allocator.ReasonUnchecked {
			reportedGeneration = 0
		} else if stored != nil {
			reportedGeneration = stored.ObservedGeneration
		}
		if ref.Kind != "LBNodeAgent" && reportedGeneration != ready.ObservedGeneration {
			w.Cluster.Events.Normal(kube.FromController, ref, "Parsed", ready.Message)
		}
	}
}

// eventReason returns PureLB's name, if it has one, for the Event on an object that is not Ready for this reason.
func eventReason(kind, reason string) string {
	switch {
	case kind == "LBNodeAgent" && reason == model.ReasonInvalid:
		reason = "ConfigError"
	case kind == "LBNodeAgent":
		reason = "ConfigIgnored"
	case kind == "ServiceGroup" && reason == model.ReasonOutOfScope:
		reason = "ServiceGroupOutOfScope"
	case kind != "BGPConfiguration" && (reason == model.ReasonInvalid || reason == model.ReasonConflict || reason == model.ReasonOutOfScope):
		reason = "ParseFailed"
	}
	return reason
}

// Warn gives a warning Event, and logs it if it is news. An empty message says that the problem is over.
func Warn(cluster *kube.Cluster, log *zap.Logger, ref corev1.ObjectReference, reason, message string) {
	if message == "" {
		cluster.Events.Resolved(ref, reason)
	} else if cluster.Events.Warn(kube.FromController, ref, reason, message) {
		log.Warn(message, zap.String("object", model.Describe(ref)), zap.String("reason", reason))
	}
}

// putIPAddressPools writes MetalLB's counters. MetalLB's own CRD drops the condition beside them.
func (w *Writer) putIPAddressPools(ctx context.Context, s *Snapshot) error {
	var errs []error
	for _, pool := range s.cfg.Objects.MetalLB.IPAddressPools {
		ref := kinds.IPAddressPools.Ref(pool)
		p, inForce := s.pools[ref]
		status := mlb.IPAddressPoolStatus{Conditions: []metav1.Condition{s.ready(ref, inForce && p.Stale, p.trouble)}}
		if inForce {
			status.AssignedIPv4, status.AvailableIPv4 = p.v4.Used, *p.v4.Free()
			status.AssignedIPv6, status.AvailableIPv6 = p.v6.Used, *p.v6.Free()
		}
		errs = append(errs, putStatus(ctx, w, kinds.IPAddressPools, pool, status, func(pool *mlb.IPAddressPool) (*mlb.IPAddressPoolStatus, *[]metav1.Condition) {
			return &pool.Status, &pool.Status.Conditions
		}))
	}
	return errors.Join(errs...)
}
