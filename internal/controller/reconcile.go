package controller

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"purelb/allocator"
	"purelb/internal/controller/status"
	"purelb/internal/kube"
	"purelb/internal/model"
)

// writeGrace lets a write finish when the term ends, so that the next leader's first read includes it.
const writeGrace = time.Second

// work reconciles the Services in one of the two queues. Two workers may decide for one Service at once, one from
// each queue. Each write names the version that it was made for, so only one lands.
func (t *term) work(ctx context.Context, queue workqueue.TypedInterface[string]) {
	for key, shutdown := queue.Get(); !shutdown; key, shutdown = queue.Get() {
		if ctx.Err() == nil && t.reconcile(ctx, key) != nil {
			t.queue.AddRateLimited(key)
		} else {
			t.queue.Forget(key)
		}
		queue.Done(key)
	}
}

func (t *term) reconcile(ctx context.Context, key string) error {
	d, backoff := t.decide(key)
	if d == nil {
		return nil
	}
	t.metrics.updates.Inc()
	t.reportProblems(d)
	if backoff > 0 {
		t.warn(d, "", model.Reasonf(allocator.ReasonForeign, "another controller keeps rewriting this Service's status, so we back off and keep its address reserved: "+
			"stop that controller (in k3s, --disable=servicelb), or give the Service a loadBalancerClass"))
		t.queue.AddAfter(key, backoff)
		return nil
	}
	if d.Change == nil {
		return nil
	}
	switch err := t.write(ctx, d); {
	case err == nil:
		t.wrote(key, d)
		t.reportChange(d)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// Someone else changed the Service first. The watch brings that version, and with it a new decision.
	default:
		t.metrics.updateErrors.Inc()
		if kube.Answered(err) {
			t.warn(d, "", model.Reasonf(status.ReasonWriteFailed, "cannot write the Service's status; trying again: %v", err))
		}
		return err
	}
	return nil
}

// decide returns nil if there is nothing to look at, and a positive time if the write must wait that long.
func (t *term) decide(key string) (*allocator.Decision, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a, now := t.ledger.Account(key), time.Now()
	if a == nil || t.written[key] == a.Service.ResourceVersion {
		return nil, 0
	}
	d := t.ledger.Decide(now, a)
	delete(t.waiting, key)
	if d.WaitsForAddress() {
		t.waiting[key] = d.Refusal != nil
	}
	t.ledgerChanged()
	if d.Restores {
		return &d, t.overwritten[key].wait(now)
	}
	return &d, 0
}

func (t *term) write(ctx context.Context, d *allocator.Decision) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })()
	var patch kube.ServicePatch
	patch.Metadata = kube.Meta{ResourceVersion: d.Change.Version, Annotations: d.Change.Annotations, Finalizers: d.Change.Finalizers}
	if d.Change.Ingress != nil || d.Change.Conditions != nil {
		patch.Status = &kube.IngressPatch{Conditions: d.Change.Conditions}
		patch.Status.LoadBalancer.Ingress = *cmp.Or(d.Change.Ingress, &d.Service.Status.LoadBalancer.Ingress)
	}
	_, err := kube.Services.In(t.cluster.Client, d.Service.Namespace).PatchStatus(writing, d.Service.Name, patch)
	return err
}

// wrote notes a successful write.
func (t *term) wrote(key string, d *allocator.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.ledger.Account(key)
	if a == nil {
		return
	}
	if a.Service == d.Service {
		t.written[key] = d.Service.ResourceVersion
	}
	if d.Restores {
		t.overwritten[key] = t.overwritten[key].restored(time.Now())
	}
}
