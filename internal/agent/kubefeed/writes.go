//go:build linux

package kubefeed

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
)

// quietRetries is how often a write to a Service may fail before its refusal is worth a warning.
const quietRetries = 5

// serviceQueue holds the keys of the Services that may need a write.
type serviceQueue = workqueue.TypedRateLimitingInterface[string]

func newServiceQueue() serviceQueue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 5*time.Second))
}

// writeEach calls write for one Service at a time until ctx ends, and again for each that fails.
func writeEach(ctx context.Context, queue serviceQueue, log *zap.Logger, write func(ctx context.Context, key string) error) {
	defer context.AfterFunc(ctx, queue.ShutDown)()
	warn := rate.Sometimes{Interval: 10 * time.Minute}
	for {
		key, stopped := queue.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		if err := write(ctx, key); err != nil {
			log.Debug("could not write to a Service; trying again", zap.String("service", key), zap.Error(err))
			queue.AddRateLimited(key)
			if !kube.Answered(err) {
				wake.Sleep(ctx, 500*time.Millisecond) // The API server is away, so the next Service's write would fail too.
			} else if queue.NumRequeues(key) > quietRetries && !apierrors.IsConflict(err) {
				warn.Do(func() {
					log.Warn("the API server keeps refusing a write to a Service's status; trying again", zap.String("service", key), zap.Error(err))
				})
			}
		} else {
			queue.Forget(key)
		}
		queue.Done(key)
	}
}
