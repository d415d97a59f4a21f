package kube

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"purelb/internal/base/wake"
	"purelb/internal/model/marks"
)

// LeaderLease names the controllers' Lease in the install namespace. Its holder is "host_suffix".
const LeaderLease = "purelb-controller"

// releaseLimit is how long a stopping leader tries to release its Lease.
const releaseLimit = 2 * time.Second

// LeaseTiming holds the three Lease settings.
type LeaseTiming struct {
	// Duration is how long others wait for a renewal.
	Duration time.Duration
	// RenewDeadline is how long after its last renewal began a holder still trusts its Lease.
	RenewDeadline time.Duration
	// RetryPeriod is the gap between failed attempts.
	RetryPeriod time.Duration
	// DurationSet says that the user chose Duration, so it must not be stretched.
	DurationSet bool
}

// Validate names a setting that cannot work with the others.
func (t LeaseTiming) Validate() error {
	switch {
	case t.Duration < time.Second:
		return fmt.Errorf("--lease-duration %s is too short: use 1s or more", t.Duration)
	case t.RenewDeadline >= t.Duration:
		return fmt.Errorf("--renew-deadline %s must be shorter than --lease-duration %s", t.RenewDeadline, t.Duration)
	case t.RetryPeriod <= 0 || t.RetryPeriod >= t.RenewDeadline:
		return fmt.Errorf("--retry-period %s must be above 0 and shorter than --renew-deadline %s", t.RetryPeriod, t.RenewDeadline)
	}
	return nil
}

// Lead calls work whenever this process holds the leader Lease, until ctx ends. work's context ends
// before the Lease can expire, and work must then return. On exit the Lease is released.
func Lead(ctx context.Context, c *Cluster, host string, timing LeaseTiming, work func(context.Context)) {
	l := &leader{
		api:      Leases.In(c.Client, c.Namespace),
		identity: host + "_" + rand.Text()[:8],
		sign:     c.Sign,
		timing:   timing,
		log:      c.Client.log,
	}
	changed := wake.NewSignal()
	leases := c.Leases()
	key := c.Namespace + "/" + LeaderLease
	defer NotifyOn(changed, leases)()
	if leases.Wait(ctx) != nil {
		return
	}
	var heartbeat marks.Heartbeat
	heldByOther := false
	for ctx.Err() == nil {
		current := leases.Get(key)
		// The holder of a deleted Lease may still be at work, so what was last seen of it stays in force.
		if current != nil {
			heartbeat = heartbeat.Observe(time.Now(), current)
			heldByOther = holderOf(current) != "" && holderOf(current) != l.identity
		}
		wait := time.Until(heartbeat.Expiry())
		if !heldByOther || wait <= 0 {
			wait = timing.RetryPeriod
			if l.write(ctx, current, time.Now().Add(timing.RenewDeadline)) == nil {
				l.serve(ctx, work)
			}
		}
		changed.Wait(ctx, wait)
	}
}

type leader struct {
	api      Resource[coordinationv1.Lease]
	identity string
	sign     func(*coordinationv1.Lease)
	timing   LeaseTiming
	log      *zap.Logger

	held *coordinationv1.Lease
	// safeUntil is when the last successful write stops being safe to rely on.
	safeUntil atomic.Pointer[time.Time]
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// write takes or renews the Lease, unless it has changed since base was read.
func (l *leader) write(ctx context.Context, base *coordinationv1.Lease, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	start := time.Now()
	save, lease := l.api.Create, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: LeaderLease}}
	if base != nil {
		save, lease = l.api.Update, base.DeepCopy()
	}
	l.sign(lease)
	lease.Spec.RenewTime = &metav1.MicroTime{Time: start}
	if holderOf(lease) != l.identity {
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &l.identity, lease.Spec.RenewTime
	}
	lease.Spec.LeaseDurationSeconds = new(int32(math.Ceil(l.timing.Duration.Seconds())))
	saved, err := save(ctx, lease)
	if apierrors.IsNotFound(err) && base == nil {
		l.log.Warn("the install namespace does not exist: create it, or run with --install-crds", zap.String("namespace", l.api.at.namespace))
	}
	if err != nil {
		return err
	}
	l.held = saved
	l.safeUntil.Store(new(start.Add(l.timing.RenewDeadline)))
	return nil
}

// serve runs work for one term.
func (l *leader) serve(ctx context.Context, work func(context.Context)) {
	l.log.Info("this controller leads", zap.String("identity", l.identity))
	termCtx, end := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer end()
		work(&term{termCtx, end, &l.safeUntil})
	})
	l.renew(termCtx)
	end()
	wg.Wait()
	if ctx.Err() == nil {
		l.log.Warn("this controller could not renew its Lease, and allocates nothing until it leads again")
		return
	}
	l.release(ctx)
}

// renew renews the Lease until ctx ends or the Lease is no longer safe.
func (l *leader) renew(ctx context.Context) {
	period := min(l.timing.Duration/2, l.timing.RenewDeadline*3/4)
	for wait := period; wake.Sleep(ctx, min(wait, time.Until(*l.safeUntil.Load()))); {
		deadline := *l.safeUntil.Load()
		if !time.Now().Before(deadline) {
			return
		}
		err := l.write(ctx, l.held, deadline)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			// A reply was lost, or someone edited or deleted the Lease.
			read, cancel := context.WithDeadline(ctx, deadline)
			current, getErr := l.api.Get(read, LeaderLease)
			cancel()
			if getErr == nil && holderOf(current) != l.identity {
				return
			}
			if getErr == nil || apierrors.IsNotFound(getErr) {
				err = l.write(ctx, current, deadline)
			}
		}
		wait = period
		if err != nil {
			wait = min(l.timing.RetryPeriod, time.Until(deadline)/2+10*time.Millisecond)
		}
	}
}

func (l *leader) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseLimit)
	defer cancel()
	// A conflict means that a renewal which timed out here has reached the server after all.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := l.api.Get(ctx, LeaderLease)
		if err == nil && holderOf(lease) == l.identity {
			lease.Spec.HolderIdentity = nil
			_, err = l.api.Update(ctx, lease)
		}
		return err
	})
	if err != nil {
		l.log.Debug("could not release the leader Lease; it will expire", zap.Error(err))
	}
}

// term is a context that checks the clock itself. After a pause of the whole process, a worker may
// run before the goroutine that would have cancelled it.
type term struct {
	context.Context
	end       context.CancelFunc
	safeUntil *atomic.Pointer[time.Time]
}

func (t *term) Err() error {
	if time.Now().After(*t.safeUntil.Load()) {
		t.end()
	}
	return t.Context.Err()
}
