package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/ops/manifest"
	"purelb/internal/ops/overview"
	"purelb/internal/ops/validate"
)

func validateCommand() *cli.Command {
	return &cli.Command{
		Name:  "validate",
		Usage: "check configuration, in files or in the cluster",
		Description: examples(
			"Check files before applying them; no cluster is needed", "purelb validate -f pools.yaml -f config/",
			"Check the cluster, and fail on warnings too", "purelb validate --strict"),
		Flags: append(connectFlags(), filesFlag(), outputFlag(),
			&cli.BoolFlag{Name: "strict", Usage: "fail on warnings too"},
			&cli.BoolFlag{Name: "own-routing", Usage: "your own BIRD or FRR advertises remote addresses, so leave out the checks that BGP does"},
		),
		Action: func(c *cli.Context) error {
			paths, err := filePaths(c)
			switch {
			case err != nil:
				return err
			case len(paths) > 0:
				return validateFiles(c, paths)
			}
			return validateCluster(c)
		},
	}
}

type fileReport struct {
	Valid    bool            `json:"valid"`
	Pools    []poolReport    `json:"pools"`
	Problems []problemReport `json:"problems"`
}

// problemReport is a manifest.Problem in the released JSON, which has every key even when it is empty.
type problemReport struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Object  string `json:"object"`
	Field   string `json:"field"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

type poolReport struct {
	Name   string   `json:"name"`
	Ranges []string `json:"ranges"`
}

func validateFiles(c *cli.Context, paths []string) error {
	var options validate.Options
	if c.IsSet("namespace") {
		options.Namespace = c.String("namespace")
	}
	documents, problems := readFiles(c, paths)
	r := validate.Input(documents, problems, paths, options)
	if c.Bool("strict") {
		r.Problems, r.Warnings = append(r.Problems, r.Warnings...), nil
	}
	if r.Converted > 0 {
		r.Notes = append(r.Notes, manifest.ProblemAt("", 0, "the controller does not read purelb.io/v1 objects", "convert them with `purelb migrate -f`"))
	}
	printProblems(c.App.ErrWriter, "note: ", r.Notes)
	printProblems(c.App.ErrWriter, "warning: ", r.Warnings)

	report := fileReport{Valid: len(r.Problems) == 0, Pools: []poolReport{}, Problems: []problemReport{}}
	for _, p := range r.Problems {
		report.Problems = append(report.Problems, problemReport{p.File, p.Line, p.Object, p.Field, p.Message, p.Fix})
	}
	for _, pool := range r.Pools {
		ranges := append([]string{}, base.Map(pool.Ranges, model.Range.String)...)
		report.Pools = append(report.Pools, poolReport{pool.Name, ranges})
	}
	return show(c, report, !report.Valid, func(s screen) { printFileReport(s, r) })
}

func printFileReport(s screen, r *validate.Result) {
	for _, pool := range r.Pools {
		switch {
		case pool.DHCP != nil:
			s.printLine("pool %s: from DHCP on %s", pool.Name, pool.DHCP.Link())
		case pool.NetBox != nil:
			s.printLine("pool %s: from NetBox", pool.Name)
		case pool.OnNodes != nil:
			s.printLine("pool %s: the nodes' own addresses", pool.Name)
		}
		for _, addresses := range pool.Ranges {
			s.printLine("pool %s: %s (%s)", pool.Name, addresses, count(addresses.Size().String(), "address", "addresses"))
		}
	}
	printProblems(s, "", r.Problems)
	if len(r.Problems) > 0 {
		s.printLine("Not valid: %s", count(fmt.Sprint(len(r.Problems)), "problem", "problems"))
	} else {
		s.printLine("Valid: %s", count(fmt.Sprint(len(r.Documents)), "object", "objects"))
	}
}

type clusterReport struct {
	Valid  bool        `json:"valid"`
	Pass   int         `json:"pass"`
	Warn   int         `json:"warn"`
	Fail   int         `json:"fail"`
	Checks []checkJSON `json:"checks"`
}

func validateCluster(c *cli.Context) error {
	cluster, err := readForValidation(c)
	if err != nil {
		return err
	}
	checks := cluster.Checks()
	totals := map[validate.Level]int{}
	var listed []checkJSON
	for _, check := range checks {
		listed = append(listed, checkJSON{check, check.Level})
		totals[check.Level]++
	}
	valid := totals[validate.Fail] == 0 && (totals[validate.Warn] == 0 || !c.Bool("strict"))
	return show(c, clusterReport{valid, totals[validate.Pass], totals[validate.Warn], totals[validate.Fail], listed}, !valid, func(w screen) {
		for _, check := range checks {
			fmt.Fprintln(w, check.Level, manifest.Problem{Object: check.Object, Problem: check.Problem})
		}
		fmt.Fprintf(w, "Result: %d FAIL, %d WARN, %d PASS\n", totals[validate.Fail], totals[validate.Warn], totals[validate.Pass])
	})
}

func readForValidation(c *cli.Context) (*validate.Cluster, error) {
	client, err := connect(c)
	if err != nil {
		return nil, fmt.Errorf("%w; to check files instead, name them with -f", err)
	}
	cluster := &validate.Cluster{OwnRouting: c.Bool("own-routing")}
	cluster.Nodes, err = kube.Nodes.In(client, "").List(c.Context)
	if err != nil {
		return nil, err
	}
	install, cfg, err := overview.NewReader(c.Context, client, c.String("namespace")).Config(c.Context)
	if err != nil {
		return nil, err
	}
	cluster.Config, cluster.UselessPools = cfg, install.UselessPools(cfg, cluster.Nodes)
	for _, m := range install.Members {
		for _, p := range m.Subnets {
			cluster.Subnets = append(cluster.Subnets, p.Prefix)
		}
	}
	return cluster, nil
}
