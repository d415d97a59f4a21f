package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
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
		refused, err := d.createMissing(ctx)
		if err != nil || len(refused) == 0 {
			return err
		}
		d.log.Warn("may not install these, if they are missing; carrying on with what is there", zap.Strings("objects", refused),
			zap.String("fix", "have an administrator install them, and run with --install-crds=false"))
	} else if !current {
		d.log.Warn("the ServiceGroup CRD is not installed, so there are no pools yet",
			zap.String("fix", "apply the output of `purelb manifests`, or run with --install-crds"))
	}
	return nil
}

// createMissing creates all that it may, and names what it was refused. The API server also refuses
// to create what exists, so a refusal says nothing about the rest.
func (d *daemon) createMissing(ctx context.Context) (refused []string, err error) {
	client := d.cluster.Client
	record := func(what string, result error) {
		if apierrors.IsForbidden(result) {
			refused = append(refused, what)
		} else if result != nil && err == nil {
			err = fmt.Errorf("installing %s: %w", what, result)
		}
	}
	namespaces := []string{d.cluster.Namespace}
	if d.flags.Bool("metallb") {
		namespaces = append(namespaces, d.flags.String("metallb-namespace"))
	}
	for _, name := range namespaces {
		record("namespace "+name, create(ctx, kube.Namespaces.In(client, ""), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	for _, group := range d.crdGroups() {
		for _, manifest := range crds.Manifests(group) {
			record("the CRDs of "+group, kube.EnsureCRD(ctx, client, manifest))
		}
	}
	// After a refusal its CRD or its namespace may be missing, and trying again would not bring them.
	if result := d.createDefaultAgent(ctx); len(refused) == 0 || !apierrors.IsNotFound(result) {
		record("the default LBNodeAgent", result)
	}
	return slices.Compact(refused), err
}

func (d *daemon) createDefaultAgent(ctx context.Context) error {
	// Beside a user's own LBNodeAgent, a new "default" could take over its nodes.
	agents := kube.LBNodeAgents.In(d.cluster.Client, d.cluster.Namespace)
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
