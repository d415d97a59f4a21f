package cli

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"
)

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
