package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/install"
	"purelb/internal/ops/overview"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:        "version",
		Usage:       "print this program's version, and those in the cluster if there is one",
		Description: examples("Without asking a cluster", "purelb version --client"),
		Flags:       viewFlags(&cli.BoolFlag{Name: "client", Usage: "print only this program's version"}),
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				newScreen(c.App.ErrWriter).printLine("version takes no arguments; ignoring %q", c.Args().First())
			}
			report := versionReport{Plugin: version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version()}
			var err error
			if !c.Bool("client") {
				report.Cluster, err = readVersions(c)
			}
			if err != nil && c.String("output") != "table" {
				printUnknownVersions(newScreen(c.App.ErrWriter), err)
			}
			return show(c, report, false, func(s screen) { report.print(s, err) })
		},
	}
}

type versionReport struct {
	Plugin   string           `json:"plugin"`
	Platform string           `json:"platform"`
	Go       string           `json:"go"`
	Cluster  *clusterVersions `json:"cluster,omitempty"`
}

type clusterVersions struct {
	Controller string `json:"controller"`
	// Agents has the version on each node with a live Lease.
	Agents     map[string]string `json:"agents"`
	CRDs       string            `json:"crds"`
	Consistent bool              `json:"consistent"`
}

// readVersions returns nothing, and no error, where no cluster is configured.
func readVersions(c *cli.Context) (*clusterVersions, error) {
	client, err := connect(c)
	if err != nil && !c.IsSet("kubeconfig") && !c.IsSet("context") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.Context, 3*time.Second)
	defer cancel()
	found, err := overview.NewReader(ctx, client, c.String("namespace")).Install(ctx)
	if err != nil {
		return nil, err
	}
	v := &clusterVersions{Controller: found.Controller.Version, Agents: map[string]string{}, CRDs: "none"}
	v.Consistent = v.Controller == "" || v.Controller == version()
	for _, m := range found.Members {
		if m.Live {
			v.Agents[m.Node] = cmp.Or(m.Version, "original PureLB")
			v.Consistent = v.Consistent && m.Version == version()
		}
	}
	switch current, err := install.CheckVersion(ctx, client); {
	case errors.Is(err, install.ErrV1Cluster):
		v.CRDs, v.Consistent = "purelb.io/v1", false
	case err != nil:
		return nil, err
	case current:
		v.CRDs = "purelb.io/v2"
	}
	return v, nil
}

func (r versionReport) print(s screen, clusterErr error) {
	s.printLine("purelb %s (%s, %s)", r.Plugin, r.Go, r.Platform)
	if clusterErr != nil {
		printUnknownVersions(s, clusterErr)
	}
	v := r.Cluster
	if v == nil {
		return
	}
	consistency := "OK"
	if !v.Consistent {
		consistency = "MISMATCH"
	}
	s.printLine("Plugin:      %s", r.Plugin)
	s.printLine("Allocator:   %s", cmp.Or(v.Controller, "not running"))
	s.printLine("LBNodeAgent: %s", cmp.Or(joined(slices.Compact(slices.Sorted(maps.Values(v.Agents)))), "not running"))
	s.printLine("k8gobgp:     not used; BGP is built in")
	s.printLine("CRDs:        %s", v.CRDs)
	s.printLine("Version Consistency: %s", consistency)
}

func printUnknownVersions(s screen, err error) {
	s.printLine("The cluster's versions are unknown: %v", err)
}

// release is stamped in with -ldflags '-X purelb/internal/cli.release=v1.2.3'.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
