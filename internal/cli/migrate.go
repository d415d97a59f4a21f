package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/convert"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/migrate"
)

func migrateCommand() *cli.Command {
	return &cli.Command{
		Name:  "migrate",
		Usage: "convert the files of PureLB v1, MetalLB or kube-vip, or take over a cluster",
		Description: examples(
			"Print the v2 form of objects or Helm values", "purelb migrate --node-subnet 192.168.1.0/24 -f old.yaml",
			"See what migrating the cluster would do", "purelb migrate --cluster --dry-run",
			"Migrate the cluster and install purelb", "purelb migrate --cluster --image registry.example/purelb:1.0.0",
			"Go back", "purelb migrate --rollback purelb-backup-20260101-120000.yaml"),
		Flags: append(connectFlags(), filesFlag(),
			&cli.BoolFlag{Name: "cluster", Usage: "migrate the cluster, or finish a migration that was interrupted"},
			&cli.StringFlag{Name: "rollback", TakesFile: true, Usage: "restore the cluster from this `BACKUP`"},
			&cli.StringSliceFlag{Name: "node-subnet", Usage: "a subnet of the nodes, as a `CIDR`; repeat it for each", DefaultText: "ask the cluster"},
			&cli.BoolFlag{Name: "offline", Usage: "with -f, never ask a cluster for its subnets"},
			&cli.BoolFlag{Name: "dry-run", Usage: "show the plan, and change nothing"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask before running the plan"},
			&cli.StringFlag{Name: "backup", TakesFile: true, Usage: "`FILE` to write the backup to; one that exists is kept", DefaultText: "purelb-backup-TIME.yaml"},
			&cli.StringFlag{Name: "image", Usage: "also install purelb's DaemonSet, from this image `REF`"},
			&cli.StringFlag{Name: "metallb-namespace", Usage: "`NAMESPACE` of the MetalLB objects to convert", DefaultText: "the only one that has any"},
			&cli.DurationFlag{Name: "wait", Value: 5 * time.Minute, Usage: "how long purelb gets to start on each node before the old agents are stopped; 0 stops them at once"},
		),
		Action: runMigrate,
	}
}

// migrateModes lists, for the flags that only some forms of the command take, those forms.
var migrateModes = map[string][]string{
	"offline":           {"-f"},
	"node-subnet":       {"-f", "--cluster"},
	"backup":            {"--cluster"},
	"image":             {"--cluster"},
	"wait":              {"--cluster"},
	"metallb-namespace": {"--cluster"},
}

func runMigrate(c *cli.Context) error {
	paths, err := filePaths(c)
	if err != nil {
		return err
	}
	var mode string
	switch files, back := len(paths) > 0, c.IsSet("rollback"); {
	case files && !back && !c.Bool("cluster"):
		mode = "-f"
	case !files && back:
		mode = "--rollback"
	case !files && c.Bool("cluster"):
		mode = "--cluster"
	default:
		return usageError(c, errors.New("give one of -f PATH, --cluster and --rollback BACKUP"))
	}
	for _, flag := range slices.Sorted(maps.Keys(migrateModes)) {
		if modes := migrateModes[flag]; c.IsSet(flag) && !slices.Contains(modes, mode) {
			return fmt.Errorf("--%s has no effect with %s: it goes with %s", flag, mode, strings.Join(modes, " or "))
		}
	}
	subnets, err := nodeSubnets(c)
	if err != nil {
		return err
	}
	if mode == "-f" {
		return migrateFiles(c, paths, subnets)
	}
	plan, err := planMigration(c, subnets)
	if err != nil {
		return err
	}
	plan.Show(c.App.Writer)
	if plan.Empty() || c.Bool("dry-run") {
		return nil
	}
	if !c.Bool("yes") && !confirmed(c) {
		return errors.New("nothing was changed: answer yes, or give --yes")
	}
	return plan.Run(c.Context, c.App.Writer)
}

func planMigration(c *cli.Context, subnets []netip.Prefix) (*migrate.Plan, error) {
	client, err := connect(c)
	if err := cmp.Or(checkWait(c, "wait"), checkNamespace(c, "namespace", defaultNamespace), err); err != nil {
		return nil, err
	}
	if c.IsSet("rollback") {
		return migrate.PlanRollback(c.Context, client, c.String("rollback"))
	}
	return migrate.PlanCluster(c.Context, client, migrate.Options{
		Namespace: c.String("namespace"), NamespaceGiven: c.IsSet("namespace"), Subnets: subnets,
		BackupPath: c.String("backup"), Image: c.String("image"), Wait: c.Duration("wait"), MetalLBNamespace: c.String("metallb-namespace"),
	})
}

func confirmed(c *cli.Context) bool {
	fmt.Fprint(c.App.Writer, "Go ahead? [y/N] ")
	answer := make(chan string, 1)
	go func() { // A read cannot be interrupted, and Ctrl-C must work.
		lines := bufio.NewScanner(c.App.Reader)
		lines.Scan()
		answer <- strings.ToLower(strings.TrimSpace(lines.Text()))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-c.Done():
		return false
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

func migrateFiles(c *cli.Context, paths []string, subnets []netip.Prefix) error {
	var networkErr error
	network := sync.OnceValue(func() (n *convert.Network) {
		if len(subnets) == 0 && !c.Bool("offline") {
			n, networkErr = readNetworkIfPossible(c)
		}
		return cmp.Or(n, &convert.Network{Subnets: subnets})
	})
	documents, problems := readFiles(c, paths)
	conversion := migrate.Files(documents, problems, paths, c.String("namespace"), network)
	if networkErr != nil {
		return fmt.Errorf("cannot read the nodes' subnets: %w; give --node-subnet or --offline", networkErr)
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

// readNetworkIfPossible returns nil without a cluster to ask. That is an error only if the command line named one.
func readNetworkIfPossible(c *cli.Context) (network *convert.Network, err error) {
	ctx, cancel := context.WithTimeout(c.Context, 5*time.Second)
	defer cancel()
	client, err := connect(c)
	if err == nil {
		network, err = convert.ReadNetwork(ctx, client)
		if err == nil {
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
