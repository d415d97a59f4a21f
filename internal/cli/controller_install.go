package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds"
	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/kube"
)

// crdGroups lists the API groups that the flags call for.
func (d *daemon) crdGroups() []string {
	return append([]string{purelbv2.Group, bgpv1.Group}, d.metalLBGroups()...)
}

// prepareCluster waits for the API server, and then installs what is missing.
func (d *daemon) prepareCluster(ctx context.Context) error {
	var reported string
	for {
		err := d.install(ctx)
		_, unreachable := errors.AsType[*url.Error](err) // The client has said so, once.
		switch {
		case err == nil, errors.Is(err, errV1Cluster):
			return err
		case !unreachable && ctx.Err() == nil && err.Error() != reported:
			reported = err.Error()
			d.log.Warn("cannot prepare the cluster; trying again", zap.Error(err))
		}
		if !kube.Sleep(ctx, 500*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (d *daemon) install(ctx context.Context) error {
	current, err := checkVersion(ctx, d.cluster.Client)
	if err != nil {
		return err
	}
	if d.flags.Bool("install-crds") {
		err := d.createMissing(ctx)
		if !apierrors.IsForbidden(err) {
			return err
		}
		d.log.Warn("may not install the CRDs, the namespace or the default LBNodeAgent; carrying on with what is there", zap.Error(err),
			zap.String("fix", "have an administrator install them, and run with --install-crds=false"))
	} else if !current {
		d.log.Warn("the ServiceGroup CRD is not installed, so there are no pools yet",
			zap.String("fix", "apply the output of `purelb manifests`, or run with --install-crds"))
	}
	return nil
}

func (d *daemon) createMissing(ctx context.Context) error {
	client, namespace := d.cluster.Client, d.cluster.Namespace
	namespaces := []string{namespace}
	if d.flags.Bool("metallb") {
		namespaces = append(namespaces, d.flags.String("metallb-namespace"))
	}
	for _, name := range namespaces {
		if err := create(ctx, kube.Namespaces.In(client, ""), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return fmt.Errorf("creating namespace %s: %w", name, err)
		}
	}
	for _, group := range d.crdGroups() {
		for _, manifest := range crds.Manifests(group) {
			if err := kube.EnsureCRD(ctx, client, manifest); err != nil {
				return fmt.Errorf("installing the CRDs of %s: %w", group, err)
			}
		}
	}
	// Beside a user's own LBNodeAgent, a new "default" could take over its nodes.
	agents := kube.LBNodeAgents.In(client, namespace)
	if existing, err := agents.List(ctx); err != nil || len(existing) > 0 {
		return err
	}
	return create(ctx, agents, &purelbv2.LBNodeAgent{
		ObjectMeta: metav1.ObjectMeta{Name: "default"},
		Spec:       purelbv2.LBNodeAgentSpec{Local: &purelbv2.AgentSettings{}},
	})
}

func create[T any](ctx context.Context, api kube.Resource[T], obj *T) error {
	if _, err := api.Create(ctx, obj); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
