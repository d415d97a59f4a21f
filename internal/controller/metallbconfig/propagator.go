package metallbconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"purelb/crds/kaasv1alpha1"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

const (
	// minRetry also paces the repair of drift, in case something in the target keeps undoing it.
	minRetry, maxRetry = 500 * time.Millisecond, 10 * time.Second
	// resync picks up a new kubeconfig. Secrets are not watched, which would take the right to list them all.
	resync = time.Minute
)

// Propagator copies the objects in MetalLBConfigs to their target clusters.
type Propagator struct {
	Cluster *kube.Cluster
	Log     *zap.Logger
	// Local is the namespace/name under which MetalLBConfigs know this cluster itself, or empty.
	Local string
}

// clusterID names a target. The name is empty for the configs that lack the label.
type clusterID struct{ namespace, name string }

func (id clusterID) String() string { return id.namespace + "/" + id.name }

func clusterOf(c *kaasv1alpha1.MetalLBConfig) clusterID {
	return clusterID{c.Namespace, c.Labels[marks.LabelCluster]}
}

// revision is what the watch keeps of a config: enough to tell an edit from our own status write.
type revision struct {
	cluster       clusterID
	uid, provider string
	generation    int64
	// mistakes names its unknown annotations.
	mistakes string
}

func revisionOf(c *kaasv1alpha1.MetalLBConfig) *revision {
	mistakes := fmt.Sprint(marks.CheckAnnotations("MetalLBConfig", c.Annotations))
	return &revision{clusterOf(c), string(c.UID), c.Labels[marks.LabelProvider], c.Generation, mistakes}
}

// Run works until ctx ends. Each target has a goroutine of its own, so that a
// slow one delays no other.
func (p *Propagator) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	workers := map[clusterID]*worker{}
	configs := kube.Watch(ctx, kinds.MetalLBConfigs.In(p.Cluster.Client, ""), revisionOf)
	// Calls come one at a time, and none after cancel, so workers needs no lock.
	cancel := configs.Subscribe(func(_ string, before, after *revision) {
		if after != nil {
			w := workers[after.cluster]
			if w == nil {
				work, stop := context.WithCancel(ctx)
				w = &worker{Propagator: p, id: after.cluster, wake: wake.NewSignal(), stop: stop}
				workers[w.id] = w
				running.Go(func() { w.run(work) })
			}
			w.configs++
			w.wake.Notify()
		}
		if before != nil {
			w := workers[before.cluster]
			w.wake.Notify()
			w.configs--
			if w.configs == 0 {
				w.stop()
				delete(workers, w.id)
			}
		}
	})
	defer cancel()
	<-ctx.Done()
}

// A worker serves the configs of one target.
type worker struct {
	*Propagator
	id   clusterID
	wake wake.Signal
	// Only Run uses stop, and configs, which counts the target's MetalLBConfigs.
	stop    context.CancelFunc
	configs int

	// remote was made from kubeconfig, and is kept for its connection.
	remote     *kube.Client
	kubeconfig []byte
}

func (w *worker) run(ctx context.Context) {
	for retry := minRetry; ctx.Err() == nil; {
		synced, err := w.pass(ctx)
		wait := resync
		if err == nil {
			retry = minRetry
		} else {
			wait, retry = retry, min(2*retry, maxRetry)
			w.Log.Debug("will try a MetalLBConfig again", zap.Stringer("cluster", w.id), zap.Error(err))
		}
		idle, cancel := context.WithTimeout(ctx, wait)
		if synced != nil {
			synced.notifyOnChange(idle, w.wake)
		}
		wake.Await(idle, w.wake)
		cancel()
	}
}

// pass returns the target if it now matches a config, and an error if trying again may help.
func (w *worker) pass(ctx context.Context) (*target, error) {
	configs, err := w.readConfigs(ctx)
	if err != nil || len(configs) == 0 {
		return nil, err
	}
	var synced *target
	var failure error
	// The winning config is served last, so that a slow target does not delay the status of the others.
	for i, c := range slices.Backward(configs) {
		var o outcome
		if _, problems := read.MetalLBConfig(c); model.FirstError(problems) != nil {
			o.update = errors.New(model.Summary(problems))
		} else if len(problems) > 0 { // Scripts match the status's words for success, so a warning cannot go there.
			w.Cluster.Events.Warn(kube.FromController, kinds.MetalLBConfigs.Ref(c), "UnknownAnnotation", model.Summary(problems))
		}
		if i > 0 && w.id.name != "" {
			o.update = fmt.Errorf("%s %q also names cluster %q, and wins: merge the two, or delete one", lostTo, configs[0].Name, w.id.name)
		}
		if o.update == nil {
			synced, o.changed, o.propagate = w.propagate(ctx, c)
		}
		failure = errors.Join(failure, o.propagate, w.report(ctx, c, o))
	}
	return synced, failure
}

// readConfigs reads afresh, so that a status is never compared with a stale copy. The winner is first.
func (w *worker) readConfigs(ctx context.Context) ([]*kaasv1alpha1.MetalLBConfig, error) {
	api := kinds.MetalLBConfigs.In(w.Cluster.Client, w.id.namespace)
	if w.id.name != "" {
		api = api.Labeled(marks.LabelCluster + "=" + w.id.name)
	}
	all, err := api.List(ctx)
	return rank(all, w.id), err
}

// propagate returns the target if it now matches c.
func (w *worker) propagate(ctx context.Context, c *kaasv1alpha1.MetalLBConfig) (synced *target, changed bool, err error) {
	client, err := w.connect(ctx)
	if err != nil {
		return nil, false, err
	}
	t, owner := &target{client: client}, w.id.String()+"/"+c.Name
	changed, err = t.sync(ctx, render(c.Spec.Objects, owner), owner)
	if err != nil {
		return nil, changed, err
	}
	return t, changed, nil
}

// connect returns a client for the target, with the kubeconfig that its Secret has now.
func (w *worker) connect(ctx context.Context) (*kube.Client, error) {
	if w.id.String() == w.Local {
		return w.Cluster.Client, nil
	}
	name := w.id.name + "-kubeconfig"
	secret, err := kube.Secrets.In(w.Cluster.Client, w.id.namespace).Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no Secret %s/%s: create it with the target cluster's kubeconfig, or run with --metallb-config-local-cluster=%s if the target is this cluster",
			w.id.namespace, name, w.id)
	}
	if err == nil {
		err = w.useKubeconfig(secret)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use Secret %s/%s: %w", w.id.namespace, name, err)
	}
	return w.remote, nil
}

// useKubeconfig replaces w.remote if the Secret's kubeconfig has changed.
func (w *worker) useKubeconfig(secret *corev1.Secret) error {
	data, err := kubeconfigIn(secret)
	if err != nil || bytes.Equal(data, w.kubeconfig) {
		return err
	}
	cfg, err := untrustedConfig(data)
	if err != nil {
		return err
	}
	// The client's own log lines are about our cluster. A target's troubles go to its config's status.
	client, err := kube.NewClient(cfg, zap.NewNop())
	if err == nil {
		w.remote, w.kubeconfig = client, data
	}
	return err
}
