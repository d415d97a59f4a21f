package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/convert"
	"purelb/internal/manifest"
	"purelb/internal/migrate"
)

func migrateCommand() *cli.Command {
	return &cli.Command{
		Name:     "migrate",
		Category: categoryOperate,
		Usage:    "convert PureLB's v1 files, or take over a cluster",
		Description: examples(
			"Print the v2 form of objects or Helm values", "purelb migrate --node-subnet 192.168.1.0/24 -f old.yaml"),
		Flags: append(connectFlags(), filesFlag(),
			&cli.StringSliceFlag{Name: "node-subnet", Usage: "a subnet of the nodes, as a `CIDR`; repeat it for each", DefaultText: "ask the cluster"},
			&cli.BoolFlag{Name: "offline", Usage: "with -f, never ask a cluster for its subnets"},
		),
		Action: func(c *cli.Context) error {
			paths, err := filePaths(c)
			if err != nil {
				return err
			}
			if len(paths) == 0 {
				return errors.New("give -f")
			}
			return migrateFiles(c, paths)
		},
	}
}

func nodeSubnets(c *cli.Context) ([]netip.Prefix, error) {
	var subnets []netip.Prefix
	for _, text := range c.StringSlice("node-subnet") {
		subnet, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--node-subnet %q is not a subnet: write it as 192.0.2.0/24 or 2001:db8::/64", text)
		}
		subnets = append(subnets, subnet.Masked())
	}
	return subnets, nil
}

func migrateFiles(c *cli.Context, paths []string) error {
	subnets, err := nodeSubnets(c)
	if err != nil {
		return err
	}
	var surveyErr error
	network := sync.OnceValue(func() (n *convert.Network) {
		if len(subnets) == 0 && !c.Bool("offline") {
			n, surveyErr = surveyIfPossible(c)
		}
		if n == nil {
			n = &convert.Network{Subnets: subnets}
		}
		return n
	})
	documents, problems := manifest.Read(paths, c.App.Reader)
	conversion := migrate.Files(documents, problems, paths, c.String("namespace"), network)
	if surveyErr != nil {
		return fmt.Errorf("cannot read the nodes' subnets: %w; give --node-subnet or --offline", surveyErr)
	}
	printProblems(c.App.ErrWriter, "note: ", conversion.Notes)
	if len(conversion.Problems) > 0 {
		printProblems(c.App.ErrWriter, "", conversion.Problems)
		return errors.New("nothing was converted")
	}
	text, err := manifest.Marshal(conversion.Documents)
	if err == nil {
		_, err = c.App.Writer.Write(text)
	}
	return err
}

// surveyIfPossible returns nil without a cluster to ask. That is an error only if the command line named one.
func surveyIfPossible(c *cli.Context) (network *convert.Network, err error) {
	ctx, cancel := context.WithTimeout(c.Context, 5*time.Second)
	defer cancel()
	client, err := connect(c)
	if err == nil {
		if network, err = convert.Survey(ctx, client); err == nil {
			fmt.Fprintf(c.App.ErrWriter, "note: the nodes' subnets come from the cluster at %s; for another cluster, give --node-subnet\n", client.Host())
		} else {
			fmt.Fprintf(c.App.ErrWriter, "note: the cluster at %s did not tell its nodes' subnets\n", client.Host())
		}
	}
	if c.IsSet("context") || c.String("kubeconfig") != os.Getenv("KUBECONFIG") {
		return network, err
	}
	return network, nil
}
