package cli

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/manifest"
)

func filesFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "filename", Aliases: []string{"f"}, KeepSpace: true, TakesFile: true, Usage: "read this file or directory, or - for standard input; repeat for more than one `PATH`"}
}

// filePaths also takes the arguments after -f, which is what a shell makes of `-f *.yaml`.
func filePaths(c *cli.Context) ([]string, error) {
	args := c.Args().Slice()
	if len(args) > 0 && !c.IsSet("filename") {
		return nil, fmt.Errorf("unexpected argument %q: name files with -f", args[0])
	}
	paths := append(c.StringSlice("filename"), args...)
	if c.IsSet("filename") && (len(paths) == 0 || slices.Contains(paths, "")) {
		return nil, errors.New("-f is given an empty path: name a file, a directory or -")
	}
	return paths, nil
}

// readFiles keeps the heap close to what is in use, since parsing makes much garbage.
func readFiles(c *cli.Context, paths []string) ([]*manifest.Document, []manifest.Problem) {
	debug.SetGCPercent(20)
	return manifest.Read(paths, c.App.Reader)
}

func printProblems(w io.Writer, prefix string, problems []manifest.Problem) {
	for _, p := range problems {
		fmt.Fprintln(w, prefix+p.Error())
	}
}
