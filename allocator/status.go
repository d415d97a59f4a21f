package allocator

import (
	"context"
	"errors"
	"reflect"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// surveyGap makes a burst of allocations cost one status write a second.
const surveyGap = time.Second

// statusWriter keeps the status of pools and LBNodeAgents current, and writes only what changed.
type statusWriter struct {
	*term
	// done holds what each object's status was last made to say, and next is its successor in the making.
	done, next map[corev1.ObjectReference]written
	// speakers is nil until there is a BGPConfiguration.
	speakers *kube.Cache[speakerReport]
}

type written struct {
	generation int64
	// status is the value of that kind's status type.
	status any
}

func newStatusWriter(t *term) *statusWriter { return &statusWriter{term: t} }

func (w *statusWriter) run(ctx context.Context) {
	for {
		select {
		case <-w.surveyDue:
		case <-ctx.Done():
			return
		}
		if err := w.pass(ctx, w.survey()); err != nil {
			w.log.Debug("cannot write a status; trying again", zap.Error(err))
			w.surveyDue.Notify()
		}
		wake.Sleep(ctx, surveyGap)
	}
}

func (w *statusWriter) pass(ctx context.Context, s *survey) error {
	w.metrics.pools.current.Store(s)
	w.metrics.pending.Set(float64(s.pending))
	w.next = map[corev1.ObjectReference]written{}
	defer func() { w.done = w.next }()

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
	w.metrics.outOfScope.Set(float64(outOfScope))
	for _, a := range s.cfg.Objects.LBNodeAgents {
		errs = append(errs, putStatus(ctx, w, kinds.LBNodeAgents, a, s.agentStatus(a, w.cluster.Nodes()), func(a *purelbv2.LBNodeAgent) (*purelbv2.LBNodeAgentStatus, *[]metav1.Condition) {
			return &a.Status, &a.Status.Conditions
		}))
	}
	return errors.Join(errs...)
}

// putStatus makes obj's status equal want, whose first condition is Ready. parts finds the status and
// its conditions in an object. finish fills in what depends on the stored status.
func putStatus[T, S any](ctx context.Context, w *statusWriter, kind kube.Kind[T], obj *T, want S, parts func(*T) (*S, *[]metav1.Condition), finish ...func(before S, status *S)) error {
	ref := kind.Ref(obj)
	goal := written{any(obj).(metav1.Object).GetGeneration(), want}
	if reflect.DeepEqual(w.done[ref], goal) {
		w.next[ref] = goal
		return nil
	}
	api := kind.In(w.cluster.Client, ref.Namespace)
	live, err := api.Get(ctx, ref.Name)
	if err != nil {
		return ignoreNotFound(err)
	}
	if kind.Ref(live) != ref {
		return nil // It was deleted and made again, and the next survey has the new one.
	}
	status, conditions := parts(live)
	before, earlier := *status, *conditions
	*status = want
	*conditions = stamped(*conditions, earlier, goal.generation)
	for _, f := range finish {
		f(before, status)
	}
	if !reflect.DeepEqual(before, *status) {
		// PureLB's older CRDs have no status subresource. Their users get the Events alone.
		if _, err := api.UpdateStatus(ctx, live); ignoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return err
		}
		w.metrics.statusWrites.Inc()
	}
	if len(*conditions) > 0 {
		w.reportReady(ref, (*conditions)[0], meta.FindStatusCondition(earlier, "Ready"), w.done[ref].generation)
	}
	w.next[ref] = goal
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// stamped returns conditions with their generation, and with the time of each one's last change.
func stamped(conditions, earlier []metav1.Condition, generation int64) []metav1.Condition {
	conditions = kube.WithTransitionTimes(conditions, earlier, metav1.Now())
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration = generation
		if old := meta.FindStatusCondition(earlier, c.Type); old != nil && c.Reason == reasonUnchecked && old.ObservedGeneration == generation {
			*c = *old // The last leader's finding stands until we have our own.
		}
	}
	return conditions
}

// reportReady gives an Event for each new problem, and for each version of a pool that is accepted.
func (w *statusWriter) reportReady(ref corev1.ObjectReference, ready metav1.Condition, stored *metav1.Condition, reportedGeneration int64) {
	isAgent := ref.Kind == "LBNodeAgent"
	var reason string
	switch {
	case ready.Status == metav1.ConditionUnknown:
		return
	case ready.Status == metav1.ConditionTrue:
		if stored != nil && stored.Reason == reasonUnchecked {
			reportedGeneration = 0
		} else if stored != nil {
			reportedGeneration = stored.ObservedGeneration
		}
		if !isAgent && reportedGeneration != ready.ObservedGeneration {
			w.cluster.Events.Normal(kube.FromController, ref, "Parsed", ready.Message)
		}
		return
	case isAgent && ready.Reason == model.ReasonInvalid:
		reason = "ConfigError"
	case isAgent:
		reason = "ConfigIgnored"
	case ref.Kind == "BGPConfiguration":
		reason = ready.Reason
	case ready.Reason == model.ReasonOutOfScope && ref.Kind == "ServiceGroup":
		reason = "ServiceGroupOutOfScope"
	case ready.Reason == model.ReasonInvalid || ready.Reason == model.ReasonConflict || ready.Reason == model.ReasonOutOfScope:
		reason = "ParseFailed"
	default:
		reason = ready.Reason
	}
	if w.cluster.Events.Warn(kube.FromController, ref, reason, ready.Message) {
		w.log.Warn(ready.Message, zap.String("object", model.Describe(ref)), zap.String("reason", reason))
	}
}
