package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
)

// printHelp writes a command's page for --help.
func printHelp(out io.Writer, c *cli.Command) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	usage := "[command options] " + c.ArgsUsage
	if len(c.Subcommands) > 0 {
		usage = "command [command options]"
	}
	fmt.Fprintf(w, "NAME:\n   %s - %s\n\nUSAGE:\n   %[1]s %[3]s\n", c.HelpName, c.Usage, strings.TrimSpace(usage))
	if c.Description != "" {
		fmt.Fprint(w, "\nDESCRIPTION:\n")
		for line := range strings.SplitSeq(c.Description, "\n") {
			fmt.Fprintln(w, strings.TrimRight("   "+line, " "))
		}
	}
	for i, sub := range c.Subcommands {
		if i == 0 {
			fmt.Fprint(w, "\nCOMMANDS:\n")
		}
		if sub.Category != "" && (i == 0 || sub.Category != c.Subcommands[i-1].Category) {
			fmt.Fprintf(w, "   %s:\n", sub.Category)
		}
		fmt.Fprintf(w, "     %s\t%s\n", sub.Name, sub.Usage)
	}
	fmt.Fprint(w, "\nOPTIONS:\n")
	for _, f := range append(c.Flags, cli.HelpFlag) {
		fmt.Fprintf(w, "   %s\n", f)
	}
	return w.Flush()
}
