package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"purelb/internal/config"
	"purelb/internal/kube"
	"purelb/internal/overview"
)

// readInstall finds the install, and its configuration as its controller sees it.
func readInstall(ctx context.Context, client *kube.Client, namespace string) (*overview.Install, *config.Config, error) {
	install, err := overview.ReadInstall(ctx, client, overview.FindNamespace(ctx, client, namespace))
	if err != nil {
		return nil, nil, err
	}
	cfg, err := readConfig(ctx, client, install.Options)
	return install, cfg, err
}

func readConfig(ctx context.Context, client *kube.Client, opts config.Options) (*config.Config, error) {
	if _, err := checkVersion(ctx, client); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	live := config.Watch(ctx, kube.NewCluster(ctx, client, opts.Namespace, ""), opts)
	select {
	case <-live.Ready():
		return live.Current(), nil
	case <-ctx.Done():
		return nil, errors.New("the configuration could not be read in time: check that you may list and watch PureLB's objects in all namespaces")
	}
}

// outputFlag chooses between a command's own table and writeData.
func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "table", Usage: "`FORMAT`: table, json or yaml"}
}

// writeData writes value as JSON or YAML, or calls table, as --output says.
func writeData[T any](c *cli.Context, value T, table func(io.Writer)) error {
	switch format := c.String("output"); format {
	case "table":
		table(c.App.Writer)
		return nil
	case "json":
		encoder := json.NewEncoder(c.App.Writer)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	case "yaml":
		text, err := yaml.Marshal(value)
		if err == nil {
			_, err = c.App.Writer.Write(text)
		}
		return err
	default:
		return fmt.Errorf("--output %q is not known: use table, json or yaml", format)
	}
}

// errReported ends a command that has already printed what is wrong.
var errReported = cli.Exit("", 1)
