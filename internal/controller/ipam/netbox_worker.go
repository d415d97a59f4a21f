package ipam

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"purelb/internal/kube"
	"purelb/netbox"
)

// secretPatience is how long a request waits for the first read of the token's Secret.
const secretPatience = 5 * time.Second

// run does the pool's jobs as they fall due, until ctx ends.
func (n *netBoxSource) run(ctx context.Context) {
	if n.spec.TokenSecret != "" {
		defer n.watchToken(ctx)()
	}
	for ctx.Err() == nil {
		n.Lock.Lock()
		j, due := n.nextJob(time.Now())
		n.Lock.Unlock()
		if j != nil {
			n.perform(ctx, j)
		} else {
			n.wake.WaitUntil(ctx, due)
		}
	}
	if n.api != nil {
		n.api.Close()
	}
}

func (n *netBoxSource) perform(ctx context.Context, j *job) {
	err := n.connect(ctx)
	if err == nil {
		err = j.request(ctx)
	}
	n.Lock.Lock()
	defer n.Lock.Unlock()
	if ctx.Err() == nil {
		n.finish(time.Now(), j, err)
	}
}

// finish takes in the outcome of j. The caller holds Lock.
func (n *netBoxSource) finish(now time.Time, j *job, err error) {
	j.done(now, err)
	if isOutage(err) && !n.down() {
		// Find out whether only this job fails or NetBox is down. A write may also have gone through without a reply.
		n.check.dueBy(now)
		n.lateWriteBy = now.Add(sweepGap)
		n.sweep.dueBy(n.lateWriteBy)
	}
	result := "OK"
	if err != nil {
		result = reasonOf(err)
		n.Log.Debug("a NetBox job failed", zap.String("pool", n.name), zap.String("operation", j.name), zap.Error(err))
	}
	n.Operations.WithLabelValues(n.name, j.name, result).Inc()
	if n.api != nil && n.api.Unguarded() {
		const text = "NetBox ignores the conditions on our writes, so two clusters could take one address: give this cluster a tenant of its own, or upgrade NetBox to 4.6"
		if n.Cluster.Events.Warn(kube.FromController, n.pool.Object, reasonUnguarded, text) {
			n.Log.Warn(text, zap.String("pool", n.name))
		}
	}
	n.Changed()
}

// connect makes the client, once. Its errors have no netbox.Reason.
func (n *netBoxSource) connect(ctx context.Context) (err error) {
	if n.api != nil {
		return nil
	}
	id := n.Options.NetBoxClusterID
	if id == "" {
		ns, err := kube.Namespaces.In(n.Cluster.Client, "").Get(ctx, "kube-system")
		if err != nil {
			return fmt.Errorf("cannot read namespace kube-system, whose UID names this cluster in NetBox: allow that, or set --netbox-cluster-id: %w", err)
		}
		id = string(ns.UID)
	}
	n.api, err = netbox.NewPool(netbox.Config{
		URL: n.spec.URL, Tenant: n.spec.Tenant, VRF: n.spec.VRF, Prefixes: n.spec.Prefixes,
		CABundle: n.spec.CABundle, Cluster: id, Token: n.token,
	})
	return err
}

// watchToken follows the pool's Secret, and tries everything again when the token changes.
func (n *netBoxSource) watchToken(ctx context.Context) (cancel func()) {
	secrets := kube.Secrets.In(n.Cluster.Client, n.Cluster.Namespace).Where("metadata.name=" + n.spec.TokenSecret)
	n.secret = kube.Watch(ctx, secrets, func(s *corev1.Secret) *string { return new(string(s.Data[n.spec.TokenKey])) })
	return n.secret.Subscribe(func(string, *string, *string) {
		n.Lock.Lock()
		defer n.Lock.Unlock()
		n.tokenChanged = true
		n.wake.Notify()
	})
}

func (n *netBoxSource) token(ctx context.Context) (string, error) {
	if n.secret == nil {
		if n.Options.NetBoxToken == "" {
			return "", errors.New("set spec.netbox.tokenSecretRef, or NETBOX_USER_TOKEN on the controller")
		}
		return n.Options.NetBoxToken, nil
	}
	name := n.Cluster.Namespace + "/" + n.spec.TokenSecret
	ctx, cancel := context.WithTimeout(ctx, secretPatience)
	defer cancel()
	if n.secret.Wait(ctx) != nil {
		return "", fmt.Errorf("cannot read Secret %s: let the controller list and watch it", name)
	}
	switch token := n.secret.Get(name); {
	case token == nil:
		return "", fmt.Errorf("there is no Secret %s: create it, or correct spec.netbox.tokenSecretRef.name", name)
	case *token == "":
		return "", fmt.Errorf("key %q of Secret %s is missing or empty: fill it in, or correct spec.netbox.tokenSecretRef.key", n.spec.TokenKey, name)
	default:
		return *token, nil
	}
}
