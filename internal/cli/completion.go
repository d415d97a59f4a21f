package cli

import (
	"errors"
	"io/fs"

	"github.com/urfave/cli/v2"

	"purelb/deploy"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Category:    categoryInstall,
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
