package allocator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/netbox"
)

const (
	reasonUnchecked   = "Unchecked"
	reasonNoClusterID = "NoClusterID"
	reasonUnguarded   = "UnguardedWrites"
	reasonSwept       = "RecordSwept"

	// secretPatience is how long a request waits for the first read of the token's Secret.
	secretPatience = 5 * time.Second
)

// NetBoxOptions are the settings that all NetBox groups share.
type NetBoxOptions struct {
	// ClusterID names the cluster in NetBox's records. If empty, the UID of kube-system does.
	ClusterID string
	// Token serves the groups that name no Secret.
	Token string
}

// outsideWorker does all that one group asks of its NetBox, one job at a time. It holds the term's
// lock only between requests, so a slow NetBox delays nobody else.
type outsideWorker struct {
	*term
	*source
	name string
	spec *model.NetBox
	// api is nil until the cluster's ID is known.
	api    *netbox.Pool
	secret *kube.Cache[string]
	// tokenChanged is guarded by mu.
	tokenChanged bool
	// lateWriteBy is when to look for a write that NetBox may still carry out. An earlier sweep does not count.
	lateWriteBy time.Time
}

// followOutside keeps one worker for each NetBox group, and wakes overdue departures. The caller holds mu.
func (t *term) followOutside(ctx context.Context, now time.Time) {
	l := t.ledger
	for _, pool := range l.cfg.Pools {
		s := l.outside.sources[pool.Name]
		switch {
		case pool.NetBox == nil:
		case s != nil && !s.retired && reflect.DeepEqual(s.pool.NetBox, pool.NetBox):
			s.pool = pool
		default:
			t.startWorker(ctx, pool)
		}
	}
	for name, s := range l.outside.sources {
		if s.retired = l.cfg.Pool(name) != s.pool; s.retired && !l.owesAnything(name) {
			s.stop()
			delete(l.outside.sources, name)
			t.metrics.netBoxJobs.DeletePartialMatch(map[string]string{"pool": name})
		}
	}
	for a := range l.outside.busy {
		if a.departure != nil && a.departure.overdue(now) {
			t.queue.Add(a.key)
		}
	}
}

func (l *ledger) owesAnything(pool string) bool {
	for a := range l.outside.busy {
		if a.departure != nil && a.departure.owed[pool] != nil {
			return true
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(l.outside.records)), func(r *outsideRecord) bool { return r.pool == pool })
}

// startWorker replaces the group's worker, if it has one. What that one had in flight is a lost reply like any other.
func (t *term) startWorker(ctx context.Context, pool *model.Pool) {
	l := t.ledger
	if old := l.outside.sources[pool.Name]; old != nil {
		old.stop()
	}
	ctx, stop := context.WithCancel(ctx)
	s := &source{pool: pool, wake: wake.NewSignal(), stop: stop}
	l.outside.sources[pool.Name] = s
	l.eachRetry(s, func(r *retry) { *r = retry{} })
	// The first sweep can then confirm them all at once.
	for _, a := range l.accounts {
		l.track(a)
	}
	w := &outsideWorker{term: t, source: s, name: pool.Name, spec: pool.NetBox}
	t.outsideWorkers.Go(func() { w.run(ctx) })
}

func (w *outsideWorker) run(ctx context.Context) {
	if w.spec.TokenSecret != "" {
		defer w.watchToken(ctx)()
	}
	for ctx.Err() == nil {
		w.mu.Lock()
		j, due := w.nextJob(time.Now())
		w.mu.Unlock()
		if j != nil {
			w.perform(ctx, j)
			continue
		}
		select {
		case <-w.wake:
		case <-time.After(time.Until(due)):
		case <-ctx.Done():
		}
	}
	if w.api != nil {
		w.api.Close()
	}
}

func (w *outsideWorker) perform(ctx context.Context, j *job) {
	err := w.connect(ctx)
	if err == nil {
		err = j.request(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() == nil {
		w.finish(time.Now(), j, err)
	}
}

// finish takes in the outcome of j. The caller holds mu.
func (w *outsideWorker) finish(now time.Time, j *job, err error) {
	j.done(now, err)
	if isOutage(err) && !w.down() {
		// Find out whether it is this job or NetBox. A write may also have gone through unseen.
		w.check.by(now)
		w.lateWriteBy = now.Add(sweepGap)
		w.sweep.by(w.lateWriteBy)
	}
	result := "OK"
	if err != nil {
		result = cmp.Or(string(netbox.ReasonOf(err)), reasonNoClusterID)
		w.log.Debug("a NetBox job failed", zap.String("pool", w.name), zap.String("operation", j.name), zap.Error(err))
	}
	w.metrics.netBoxJobs.WithLabelValues(w.name, j.name, result).Inc()
	if w.api != nil && w.api.Unguarded() {
		const text = "NetBox ignores the conditions on our writes, so two clusters could take one address: give this cluster a tenant of its own, or upgrade NetBox to 4.6"
		if w.cluster.Events.Warn(kube.FromController, w.pool.Object, reasonUnguarded, text) {
			w.log.Warn(text, zap.String("pool", w.name))
		}
	}
	w.booksChanged()
}

// connect makes the client, once. Only its errors are not the netbox package's.
func (w *outsideWorker) connect(ctx context.Context) (err error) {
	if w.api != nil {
		return nil
	}
	id := w.netBox.ClusterID
	if id == "" {
		ns, err := kube.Namespaces.In(w.cluster.Client, "").Get(ctx, "kube-system")
		if err != nil {
			return fmt.Errorf("cannot read namespace kube-system, whose UID names this cluster in NetBox: allow that, or set --netbox-cluster-id: %w", err)
		}
		id = string(ns.UID)
	}
	w.api, err = netbox.NewPool(netbox.Config{
		URL: w.spec.URL, Tenant: w.spec.Tenant, VRF: w.spec.VRF, Prefixes: w.spec.Prefixes,
		CABundle: w.spec.CABundle, Cluster: id, Token: w.token,
	})
	return err
}

// watchToken follows the group's Secret, and tries everything again when the token changes.
func (w *outsideWorker) watchToken(ctx context.Context) (cancel func()) {
	secrets := kube.Secrets.In(w.cluster.Client, w.cluster.Namespace).Where("metadata.name=" + w.spec.TokenSecret)
	w.secret = kube.Watch(ctx, secrets, func(s *corev1.Secret) *string { return new(string(s.Data[w.spec.TokenKey])) })
	return w.secret.Subscribe(func(string, *string, *string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.tokenChanged = true
		w.wake.Notify()
	})
}

func (w *outsideWorker) token(ctx context.Context) (string, error) {
	if w.secret == nil {
		if w.netBox.Token == "" {
			return "", errors.New("set spec.netbox.tokenSecretRef, or NETBOX_USER_TOKEN on the controller")
		}
		return w.netBox.Token, nil
	}
	name := w.cluster.Namespace + "/" + w.spec.TokenSecret
	ctx, cancel := context.WithTimeout(ctx, secretPatience)
	defer cancel()
	if w.secret.Wait(ctx) != nil {
		return "", fmt.Errorf("cannot read Secret %s: let the controller list and watch it", name)
	}
	switch token := w.secret.Get(name); {
	case token == nil:
		return "", fmt.Errorf("there is no Secret %s: create it, or correct spec.netbox.tokenSecretRef.name", name)
	case *token == "":
		return "", fmt.Errorf("key %q of Secret %s is missing or empty: fill it in, or correct spec.netbox.tokenSecretRef.key", w.spec.TokenKey, name)
	default:
		return *token, nil
	}
}
