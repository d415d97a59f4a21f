package daemon

import (
	"context"
	"errors"
	"net/url"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"purelb/crds"
	"purelb/crds/kaasv1alpha1"
	"purelb/crds/metallbv1beta1"
	"purelb/crds/purelbv2"
	"purelb/internal/kinds"
	"purelb/internal/ops/install"
)

// prepareCluster waits for the API server, and then installs what is missing.
func (d *daemon) prepareCluster(ctx context.Context) error {
	var logged string
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := d.install(ctx)
		if err == nil || errors.Is(err, install.ErrV1Cluster) {
			return true, err
		}
		_, unreachable := errors.AsType[*url.Error](err) // The client logs an outage itself.
		if !unreachable && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			d.log.Warn("cannot prepare the cluster; trying again", zap.Error(err))
		}
		return false, nil
	})
}

func (d *daemon) install(ctx context.Context) error {
	served, err := install.CheckVersion(ctx, d.cluster.Client)
	if err != nil {
		return err
	}
	if !d.Controller.InstallCRDs {
		if !served {
			d.log.Warn("the ServiceGroup CRD is not installed, so there are no pools yet",
				zap.String("fix", "apply the output of `purelb manifests`, or run with --install-crds"))
		}
		return nil
	}
	created, err := install.CreateMissing(ctx, d.cluster.Client, d.prerequisites()...)
	if len(created) > 0 {
		d.log.Info("installed what was missing", zap.Strings("objects", created))
	}
	refused := &install.RefusedError{}
	if err != nil && !errors.As(err, &refused) {
		return err
	}
	switch err := d.createDefaultAgent(ctx); {
	case apierrors.IsForbidden(err):
		refused.Objects = append(refused.Objects, "the default LBNodeAgent")
	case apierrors.IsNotFound(err) && len(refused.Objects) > 0: // Its CRD or namespace was refused, so a retry cannot help.
	case err != nil && !apierrors.IsAlreadyExists(err):
		return err
	}
	if len(refused.Objects) > 0 {
		d.log.Warn("may not install these, if they are missing; carrying on with what is there", zap.Strings("objects", refused.Objects),
			zap.String("fix", "have an administrator install them, and run with --install-crds=false"))
	}
	return nil
}

// prerequisites returns the namespaces and CRDs that the flags call for.
func (d *daemon) prerequisites() [][]byte {
	docs := append(install.CRDs(), install.Namespace(d.cluster.Namespace, false))
	if d.Model.MetalLB.Watch {
		docs = append(docs, install.Namespace(d.Model.MetalLB.Namespace, false))
		docs = append(docs, crds.Manifests(metallbv1beta1.Group)...)
	}
	if d.Controller.MetalLBConfig {
		docs = append(docs, crds.Manifests(kaasv1alpha1.Group)...)
	}
	return docs
}

// createDefaultAgent does nothing beside a user's own LBNodeAgent, whose nodes a new "default" could take over.
func (d *daemon) createDefaultAgent(ctx context.Context) error {
	agents := kinds.LBNodeAgents.In(d.cluster.Client, d.cluster.Namespace)
	existing, err := agents.List(ctx)
	if err != nil || len(existing) > 0 {
		return err
	}
	_, err = agents.Create(ctx, &purelbv2.LBNodeAgent{
		ObjectMeta: metav1.ObjectMeta{Name: "default"},
		Spec:       purelbv2.LBNodeAgentSpec{Local: &purelbv2.AgentSettings{}},
	})
	return err
}
