package metallbconfig

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/kaasv1alpha1"
	"purelb/internal/base/safetext"
	"purelb/internal/controller/status"
	"purelb/internal/kinds"
	"purelb/internal/kube"
)

// Container Cloud's words for success, which scripts match.
const (
	updateSucceeded    = "Objects were successfully read from MetalLB configuration specification"
	propagateSucceeded = "Objects were successfully updated"
)

// lostTo starts the message of a config that has an older rival.
const lostTo = "the older MetalLBConfig"

var errNotPropagated = errors.New("nothing is propagated, and the target cluster is left as it was, until the error in updateResult is mended")

// rank returns the configs for one cluster, oldest first. Creation times count
// whole seconds, so within one second the config whose status shows that it won stays first.
// If none has a status yet, the order of the writes decides.
func rank(configs []*kaasv1alpha1.MetalLBConfig, id clusterID) []*kaasv1alpha1.MetalLBConfig {
	configs = slices.DeleteFunc(configs, func(c *kaasv1alpha1.MetalLBConfig) bool { return clusterOf(c) != id })
	byStatus := func(c *kaasv1alpha1.MetalLBConfig) int {
		switch r := c.Status.UpdateResult; {
		case r == nil:
			return 1
		case strings.HasPrefix(r.Message, lostTo):
			return 2
		}
		return 0
	}
	slices.SortFunc(configs, func(a, b *kaasv1alpha1.MetalLBConfig) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), byStatus(a)-byStatus(b),
			len(a.ResourceVersion)-len(b.ResourceVersion), strings.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	return configs
}

// outcome is what one pass found for one config.
type outcome struct {
	// update is what is wrong with the config, and propagate why the target does not match it. They become
	// status.updateResult and status.propagateResult.
	update, propagate error
	// changed is set if the target was written to.
	changed bool
}

// status returns c's next status. A result keeps its time unless there is news,
// so that a pass that changes nothing writes nothing.
func (o outcome) status(c *kaasv1alpha1.MetalLBConfig, now metav1.Time) kaasv1alpha1.MetalLBConfigStatus {
	s := c.Status
	rendered := o.update == nil && !equality.Semantic.DeepEqual(s.Objects, c.Spec.Objects)
	if rendered {
		s.Objects = c.Spec.Objects
	}
	if o.update != nil {
		o.propagate = errNotPropagated
	}
	s.UpdateResult = nextResult(s.UpdateResult, o.update, updateSucceeded, rendered, now)
	s.PropagateResult = nextResult(s.PropagateResult, o.propagate, propagateSucceeded, rendered || o.changed, now)
	return s
}

func nextResult(last *kaasv1alpha1.Result, err error, success string, news bool, now metav1.Time) *kaasv1alpha1.Result {
	next := &kaasv1alpha1.Result{Success: true, Message: success, Time: now}
	if err != nil {
		localEnd := regexp.MustCompile(`\S+:\d+->`) // Our side of a connection has another port at every attempt.
		message := localEnd.ReplaceAllString(strings.ReplaceAll(err.Error(), "\n", ". "), "")
		next.Success, next.Message = false, safetext.Clip(message, 4096)
	}
	if !news && last != nil && last.Success == next.Success && last.Message == next.Message {
		return last
	}
	return next
}

// report writes c's status, if it has changed.
func (w *worker) report(ctx context.Context, c *kaasv1alpha1.MetalLBConfig, o outcome) error {
	next := o.status(c, metav1.Now())
	if equality.Semantic.DeepEqual(next, c.Status) {
		return nil
	}
	c.Status = next
	log, ref := w.Log.With(zap.String("metallbconfig", kube.Key(c)), zap.String("cluster", w.id.name)), kinds.MetalLBConfigs.Ref(c)
	if _, err := kinds.MetalLBConfigs.In(w.Cluster.Client, c.Namespace).UpdateStatus(ctx, c); err != nil {
		message := "cannot write the status, so what it shows is out of date; trying again: " + err.Error()
		refused := kube.Answered(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err)
		if refused && w.Cluster.Events.Warn(kube.FromController, ref, status.ReasonWriteFailed, message) {
			log.Warn(message)
		}
		return err
	}
	w.Cluster.Events.Resolved(ref, status.ReasonWriteFailed)
	switch {
	case o.update != nil:
		log.Warn("a MetalLBConfig is refused", zap.String("reason", next.UpdateResult.Message))
	case o.propagate != nil:
		log.Warn("cannot propagate a MetalLBConfig; trying again", zap.String("reason", next.PropagateResult.Message))
	default:
		log.Info("propagated a MetalLBConfig", zap.Bool("changed", o.changed))
	}
	return nil
}
