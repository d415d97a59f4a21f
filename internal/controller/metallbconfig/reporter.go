package metallbconfig

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/internal/base"
	"purelb/internal/base/wake"
	"purelb/internal/controller/status"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
)

const (
	// settle lets the rest of a file arrive, so that a pool is not reported for
	// lacking the advertisement in the next document.
	settle = time.Second
	// reviewEvery keeps the Events of lasting problems alive.
	reviewEvery = 21 * time.Minute

	reasonParseFailed = "ParseFailed"
)

// Reporter tells MetalLB's objects of their problems. It uses Events and an
// annotation, because MetalLB's own CRDs have no conditions.
type Reporter struct {
	Cluster *kube.Cluster
	Config  *model.Live
	Log     *zap.Logger
}

// Run works until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	changed := wake.NewSignal()
	defer r.Config.Notify(changed)()
	for wait := reviewEvery; ; {
		changed.Wait(ctx, wait)
		if !wake.Sleep(ctx, settle) {
			return
		}
		wait = reviewEvery
		if err := r.pass(ctx, r.Config.Current()); err != nil {
			r.Log.Warn("cannot save the last good spec of a MetalLB object; trying again", zap.Error(err))
			wait = maxRetry
		}
	}
}

func (r *Reporter) pass(ctx context.Context, cfg *model.Config) error {
	if cfg == nil {
		return nil
	}
	var errs []error
	for _, record := range cfg.MetalLBRecords {
		problems := cfg.ProblemsOf(record.Object)
		status.Warn(r.Cluster, r.Log, record.Object, model.ReasonNoEffect, model.Summary(base.Filter(problems, func(p model.Problem) bool { return p.Warning })))
		// Package status reports an IPAddressPool's errors, along with its status.
		if record.Object.Kind != kindIPAddressPool {
			status.Warn(r.Cluster, r.Log, record.Object, reasonParseFailed, model.Summary(base.Filter(problems, func(p model.Problem) bool { return !p.Warning })))
		}
		if record.Saved != record.ToSave {
			errs = append(errs, r.save(ctx, record))
		}
	}
	return errors.Join(errs...)
}

// save stores an object's last good spec on it, for the processes that start while the object is bad.
func (r *Reporter) save(ctx context.Context, record *model.MetalLBRecord) error {
	var value *string // nil removes the annotation.
	if record.ToSave != "" {
		value = &record.ToSave
	}
	o := record.Object
	gvk := o.GroupVersionKind()
	api := kube.Named[metav1.PartialObjectMetadata](gvk.Group, gvk.Version, gvk.Kind).In(r.Cluster.Client, o.Namespace)
	_, err := api.Patch(ctx, o.Name, kube.MetaPatch{Metadata: kube.Meta{Annotations: map[string]*string{marks.AnnotationLastGood: value}}})
	return kube.IgnoreNotFound(err)
}
