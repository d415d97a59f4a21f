package cli

import (
	"context"
	"errors"
	"time"

	"purelb/internal/daemon/configwatch"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/install"
	"purelb/internal/ops/overview"
)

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
	if _, err := install.CheckVersion(ctx, client); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	live := configwatch.Start(ctx, kube.NewCluster(ctx, client, opts.Namespace, ""), opts)
	select {
	case <-live.Ready():
		return live.Current(), nil
	case <-ctx.Done():
		return nil, errors.New("the configuration could not be read in time: check that you may list and watch PureLB's objects in all namespaces")
	}
}
