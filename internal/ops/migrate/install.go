package migrate

import (
	"context"
	"fmt"
	"io"

	"purelb/internal/kube"
	"purelb/internal/ops/install"
)

// ensure creates those of the objects that are missing.
func ensure(ctx context.Context, client *kube.Client, manifests ...[]byte) error {
	_, err := install.CreateMissing(ctx, client, manifests...)
	return err
}

// ensureNamespaceOf creates the namespace of o, if o has one and it is missing.
func ensureNamespaceOf(ctx context.Context, client *kube.Client, o *object) error {
	if o.GetNamespace() == "" {
		return nil
	}
	return ensure(ctx, client, install.Namespace(o.GetNamespace(), false))
}

// addInstall plans our DaemonSet. The step changes nothing that exists, so an install from another image is refused.
func (p *Plan) addInstall(ctx context.Context, client *kube.Client, namespace, image string, enable ...string) error {
	manifests, err := install.Manifests(install.Options{Namespace: namespace, Image: image, Enable: enable})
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
		return ensure(ctx, client, manifests)
	})
	return nil
}
