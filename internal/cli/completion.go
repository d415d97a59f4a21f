package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/urfave/cli/v2"

	"purelb/deploy"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the completion script for bash or zsh",
		ArgsUsage:   "SHELL",
		Description: examples("For this shell; the .deb installs it for good", "source <(purelb completion bash)"),
		Action: func(c *cli.Context) error {
			script, err := fs.ReadFile(deploy.Files, "completion/"+c.Args().First())
			if err != nil || c.NArg() != 1 {
				return errors.New("name one shell: bash or zsh")
			}
			_, err = c.App.Writer.Write(script)
			return err
		},
	}
}

// completionRequest ends the half-written line for which a completion script wants the next word.
const completionRequest = "--generate-bash-completion"

// printCompletions lists the flags of the line's command if its last word begins a flag, and otherwise its subcommands.
func printCompletions(w io.Writer, command *cli.Command, words []string) {
	for _, word := range words {
		command = cmp.Or(command.Command(word), command)
	}
	if len(words) == 0 || !strings.HasPrefix(words[len(words)-1], "-") {
		for _, sub := range command.Subcommands {
			fmt.Fprintln(w, sub.Name)
		}
		return
	}
	begun := words[len(words)-1]
	for _, f := range append(command.Flags, cli.HelpFlag) {
		for _, name := range f.Names() {
			if text := "--"[:min(len(name), 2)] + name; strings.HasPrefix(text, begun) && text != begun {
				fmt.Fprintln(w, text)
			}
		}
	}
}
