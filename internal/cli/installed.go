package cli

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/crds/purelbv2"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/migrate"
	"purelb/internal/ops/overview"
)

var errV1Cluster = errors.New("this cluster has PureLB's v1 CRDs, and nothing was changed: run `purelb migrate --cluster` to convert them")

// checkVersion reports whether the v2 API is served, and returns errV1Cluster if the cluster still has to be migrated.
func checkVersion(ctx context.Context, client *kube.Client) (bool, error) {
	current, err := kube.ServiceGroups.Serves(ctx, client)
	if err != nil || current {
		return current, err
	}
	for _, version := range []string{"v1", migrate.MigratingVersion, migrate.RestoringVersion} {
		old, err := kube.Custom[metav1.PartialObjectMetadata](purelbv2.Group, version, "servicegroups", "ServiceGroup").Serves(ctx, client)
		if err != nil {
			return false, err
		}
		if old {
			return false, errV1Cluster
		}
	}
	return false, nil
}

// readInstall finds the install, and its configuration as its controller sees it.
func readInstall(ctx context.Context, client *kube.Client, namespace string) (*overview.Install, *model.Config, error) {
	install, err := overview.ReadInstall(ctx, client, overview.FindNamespace(ctx, client, namespace))
	if err != nil {
		return nil, nil, err
	}
	cfg, err := readConfig(ctx, client, install.Options)
	return install, cfg, err
}

func readConfig(ctx context.Context, client *kube.Client, opts model.Options) (*model.Config, error) {
	if _, err := checkVersion(ctx, client); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	live := model.Watch(ctx, kube.NewCluster(ctx, client, opts.Namespace, ""), opts)
	select {
	case <-live.Ready():
		return live.Current(), nil
	case <-ctx.Done():
		return nil, errors.New("the configuration could not be read in time: check that you may list and watch PureLB's objects in all namespaces")
	}
}
