package migrate

import (
	"context"
	"fmt"
	"io"

	"purelb/internal/ops/install"
)

// planInstall adds our DaemonSet. The step changes nothing that exists, so an install from another image is refused.
func (m *migration) planInstall(ctx context.Context, enable ...string) error {
	namespace, image := m.Namespace, m.options.Image
	manifests, err := install.Manifests(install.Options{Namespace: namespace, Image: image, Enable: enable})
	if err != nil {
		return err
	}
	ours, err := findWorkloads(ctx, m.client, isOurs)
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
	m.add(fmt.Sprintf("Install purelb in namespace %s, from %s", namespace, image), func(ctx context.Context, _ io.Writer) error {
		return ensure(ctx, m.client, manifests)
	})
	return nil
}
