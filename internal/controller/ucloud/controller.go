package ucloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base/metric"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

const (
	// settleTime is how long a create may take to show in listings.
	settleTime = 3 * time.Minute
	// sendTime bounds the time between recording a create on the Service and sending it. The API's gateway
	// can take 60 s more, and that must still be well within settleTime.
	sendTime = time.Minute
	// settingsLife bounds how long a rotated key takes to be used.
	settingsLife = time.Minute
)

// writtenAnnotations are the annotations that passes write.
var writtenAnnotations = []string{recordAnnotation, provisionedAnnotation}

// timing holds the waits that run on the real clock.
type timing struct {
	call     time.Duration
	callRate rate.Limit
	// retry is the first step of every back-off.
	retry time.Duration
	// resync is the period of passes and sweeps that nothing asked for: the cloud sends no events.
	resync time.Duration
	batch  time.Duration
}

// Options configure a Controller.
type Options struct {
	// Getenv reads the environment, whose keys win over the Secret's, which win over the ConfigMap's.
	Getenv func(string) string
	// Secret and ConfigMap are "namespace/name", or empty for none.
	Secret, ConfigMap string
	// BatchPeriod is how often changes of endpoints are acted on. Zero means at once.
	BatchPeriod time.Duration
	Log         *zap.Logger
	Metrics     prometheus.Registerer
}

// Controller binds Services to cloud load balancers.
type Controller struct {
	opts    Options
	env     values
	log     *zap.Logger
	now     func() time.Time
	cluster cluster
	gateway *gateway
	// writers maps the ID of a load balancer to a channel that is closed when its writer has finished.
	writers sync.Map
	// hosts is nil until it is needed, and after nodes change.
	hosts atomic.Pointer[hostList]
	// noIPMode is set once the API server is seen to drop ipMode.
	noIPMode atomic.Bool

	failing, orphans prometheus.Gauge

	mu     sync.Mutex
	cloud  *cloud
	loaded time.Time
}

// New checks what it can without the network. Nothing runs until Lead.
func New(opts Options) (*Controller, error) {
	// The API publishes no rate limit. Five calls a second is a cautious guess.
	return newController(opts, timing{call: 30 * time.Second, callRate: 5, retry: time.Second, resync: 5 * time.Minute, batch: opts.BatchPeriod})
}

func newController(opts Options, t timing) (*Controller, error) {
	env := values{}
	env.fill(opts.Getenv)
	err := errors.Join(env.check(), checkKey("--ucloud-secret", opts.Secret), checkKey("--ucloud-config-map", opts.ConfigMap))
	if err == nil && opts.Secret == "" && opts.ConfigMap == "" {
		_, err = env.settings()
	}
	if err != nil {
		return nil, err
	}
	calls := metric.Counters(opts.Metrics, "purelb_ucloud_calls_total", "Calls to the cloud API, by action and by result: ok, error or throttled.", "action", "result")
	return &Controller{
		opts: opts, env: env, log: opts.Log, now: time.Now, gateway: newGateway(t, opts.Log, calls),
		failing: metric.Gauge(opts.Metrics, "purelb_ucloud_failing_services", "Cloud Services whose last pass failed or was refused."),
		orphans: metric.Gauge(opts.Metrics, "purelb_ucloud_orphaned_load_balancers", "Load balancers with this cluster's marks whose Service is gone."),
	}, nil
}

// connect returns a cloud with the current settings. If they cannot be read or
// have become invalid, the last good ones stay in force.
func (c *Controller) connect(ctx context.Context) (*cloud, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cloud != nil && c.now().Sub(c.loaded) < settingsLife {
		return c.cloud, nil
	}
	s, err := c.loadSettings(ctx)
	switch {
	case err == nil:
		c.cloud = &cloud{settings: s, gateway: c.gateway}
	case c.cloud == nil:
		return nil, fmt.Errorf("cloud settings: %w", err)
	default:
		c.log.Warn("keeping the last good cloud settings", zap.Error(err))
	}
	c.loaded = c.now()
	return c.cloud, nil
}

func (c *Controller) loadSettings(ctx context.Context) (settings, error) {
	v := maps.Clone(c.env)
	if key := c.opts.Secret; key != "" && len(v.missing()) > 0 {
		data, err := c.cluster.secret(ctx, key)
		if err != nil {
			return settings{}, err
		}
		if data == nil {
			return settings{}, fmt.Errorf("there is no Secret %s: create it, or correct --ucloud-secret", key)
		}
		v.fill(func(key string) string { return data[key] })
	}
	if key := c.opts.ConfigMap; key != "" && len(v.missing()) > 0 {
		data, err := c.cluster.configMap(ctx, key)
		if err != nil {
			return settings{}, err
		}
		v.fill(func(key string) string { return data[key] })
	}
	return v.settings()
}

// wants reports whether the Service should have a cloud load balancer.
func (c *Controller) wants(svc *corev1.Service) bool {
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && svc.Spec.LoadBalancerClass == nil && !c.cluster.pooled(svc)
}

// concerns reports whether the Service needs a pass: it wants a load balancer, or may still have one.
func (c *Controller) concerns(svc *corev1.Service) bool {
	rec, recorded := marks.ReadCloudRecord(svc)
	// Other controllers use the same finalizer, so the finalizer alone is not enough.
	namesOne := svc.Annotations[provisionedAnnotation] != "" || svc.Annotations[annotationPrefix+annID] != ""
	hasFinalizer := slices.Contains(svc.Finalizers, finalizer)
	return recorded && (hasFinalizer || rec.Origin != marks.OriginKept) ||
		hasFinalizer && namesOne && svc.Spec.LoadBalancerClass == nil ||
		c.wants(svc) && (hasFinalizer || svc.DeletionTimestamp == nil)
}

// reconcile makes one pass. It returns no pass if the Service needs none.
func (c *Controller) reconcile(ctx context.Context, key string, audit bool) (*pass, error) {
	svc, err := c.cluster.service(ctx, key)
	if svc == nil || !c.concerns(svc) {
		return nil, err
	}
	p := &pass{Controller: c, svc: svc, audit: audit}
	p.cloud, err = c.connect(ctx)
	if err != nil {
		return p, err
	}
	return p, p.run(ctx)
}

func (c *Controller) report(svc *corev1.Service, eventType string, e event) {
	level := zap.InfoLevel
	if eventType == corev1.EventTypeWarning {
		level = zap.WarnLevel
	}
	if c.cluster.record(svc, eventType, e) {
		c.log.Log(level, e.message, zap.String("service", kube.Key(svc)), zap.String("reason", e.reason))
	}
}

// lockBalancer gives each load balancer one writer at a time.
func (c *Controller) lockBalancer(id string) (unlock func()) {
	finished := make(chan struct{})
	for {
		other, held := c.writers.LoadOrStore(id, finished)
		if !held {
			return func() {
				c.writers.Delete(id)
				close(finished)
			}
		}
		<-other.(chan struct{})
	}
}
