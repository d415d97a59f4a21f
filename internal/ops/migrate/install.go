package migrate

import (
	"context"
	"fmt"
	"io"
	"slices"

	"purelb/crds"
	"purelb/crds/bgpv1"
	"purelb/crds/purelbv2"
	"purelb/internal/kube"
	"purelb/internal/ops/install"
)

func ensureInstallNamespace(ctx context.Context, client *kube.Client, name string) error {
	// Pod Security admits the host's network only at this level.
	return ensureNamespace(ctx, client, name, map[string]string{"pod-security.kubernetes.io/enforce": "privileged"})
}

func ensureCRDs(ctx context.Context, client *kube.Client) error {
	for _, crd := range slices.Concat(crds.Manifests(purelbv2.Group), crds.Manifests(bgpv1.Group)) {
		if err := kube.EnsureCRD(ctx, client, crd); err != nil {
			return err
		}
	}
	return nil
}

// addInstall plans our DaemonSet. The step changes nothing that exists, so an install from another image is refused.
func (p *Plan) addInstall(ctx context.Context, client *kube.Client, namespace, image string) error {
	manifests, err := install.Manifests(install.Options{Namespace: namespace, Image: image})
	if err != nil {
		return err
	}
	ours, err := findWorkloads(ctx, client, isOurs)
	if err != nil {
		return err
	}
	for _, o := range ours {
		if o.GetNamespace() != namespace {
			return fmt.Errorf("purelb is already installed as %s, and --image would add another in namespace %s: delete the first, or leave --image out", describe(o), namespace)
		}
		for _, c := range workloadOf(o).Template.Spec.Containers {
			if c.Name == "purelb" && c.Image != image {
				return fmt.Errorf("%s already runs %s, and --image does not change it: leave --image out, or first run `kubectl -n %s set image %s/%s %s=%s`",
					describe(o), c.Image, namespace, o.GetKind(), o.GetName(), c.Name, image)
			}
		}
	}
	p.add(fmt.Sprintf("Install purelb in namespace %s, from %s", namespace, image), func(ctx context.Context, _ io.Writer) error {
		_, err := install.CreateMissing(ctx, client, manifests)
		return err
	})
	return nil
}
