//go:build linux

package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/commands.md")

func TestCommandReference(t *testing.T) {
	const path, marker = "../../docs/commands.md", "<!-- The rest of this page is written by `make generate`. -->\n"
	page, err := os.ReadFile(path)
	intro, _, found := strings.Cut(string(page), marker)
	if err != nil || !found {
		t.Fatalf("%s lacks its marker: %v", path, err)
	}
	var b strings.Builder
	b.WriteString(intro + marker)
	common := append(connectFlags(), outputFlag())
	b.WriteString("\n## Common flags\n\nA name in capitals after a flag is its environment variable.\n")
	writeFlags(&b, common)
	category := ""
	for _, c := range commands() {
		if c.Category != category {
			category = c.Category
			fmt.Fprintf(&b, "\n## %s\n", category)
		}
		writeCommand(&b, "purelb", c, common)
	}
	if *update {
		err = os.WriteFile(path, []byte(b.String()), 0o644)
	} else if b.String() != string(page) {
		err = fmt.Errorf("%s is out of date: run `make generate`", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func writeCommand(b *strings.Builder, parent string, c *cli.Command, common []cli.Flag) {
	name := parent + " " + c.Name
	for _, sub := range c.Subcommands {
		writeCommand(b, name, sub, common)
	}
	if len(c.Subcommands) > 0 {
		return
	}
	fmt.Fprintf(b, "\n### `%s`\n\n%s%s.", strings.TrimSpace(name+" "+c.ArgsUsage), strings.ToUpper(c.Usage[:1]), c.Usage[1:])
	if c.Category == categoryRun && c.Name != "all" {
		common = allCommand().Flags
	}
	var own []cli.Flag
	var shared []string
	for _, f := range c.Flags {
		if c.Name != "all" && slices.ContainsFunc(common, func(other cli.Flag) bool { return other.String() == f.String() }) {
			shared = append(shared, "`--"+f.Names()[0]+"`")
		} else {
			own = append(own, f)
		}
	}
	switch {
	case len(shared) == 0:
	case c.Category == categoryRun:
		var others []string
		for _, f := range common {
			if name := "`--" + f.Names()[0] + "`"; !slices.Contains(shared, name) {
				others = append(others, name)
			}
		}
		fmt.Fprintf(b, " Takes the flags of `all`, except %s.", strings.Join(others, ", "))
	case len(shared) == len(common):
		b.WriteString(" Takes the common flags.")
	default:
		fmt.Fprintf(b, " Takes %s.", strings.Join(shared, ", "))
	}
	b.WriteString("\n")
	writeFlags(b, own)
}

// writeFlags writes a list, in which each flag has its other names and its variable, its meaning and its default.
func writeFlags(b *strings.Builder, flags []cli.Flag) {
	if len(flags) > 0 {
		b.WriteString("\n")
	}
	for _, f := range flags {
		doc, names := f.(cli.DocGenerationFlag), []string{"--" + f.Names()[0]}
		for _, alias := range f.Names()[1:] {
			names = append(names, "-"+alias)
		}
		fmt.Fprintf(b, "- `%s`: %s.", strings.Join(append(names, doc.GetEnvVars()...), "`, `"), doc.GetUsage())
		if text := doc.GetDefaultText(); text != "" && text != "false" {
			fmt.Fprintf(b, " Default: %s.", text)
		}
		b.WriteString("\n")
	}
}

func TestEveryCommandHasExamplesAndEveryDaemonFlagAVariable(t *testing.T) {
	for _, top := range commands() {
		for _, c := range append(top.Subcommands, top) {
			if len(c.Subcommands) == 0 && !strings.Contains(c.Description, "Examples:") {
				t.Errorf("%s has no examples", c.Name)
			}
		}
	}
	for _, f := range allCommand().Flags {
		if len(f.(cli.DocGenerationFlag).GetEnvVars()) == 0 {
			t.Errorf("--%s has no environment variable", f.Names()[0])
		}
	}
}
