package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"unicode/utf16"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"
)

// outputFlag chooses between a command's own table and data for programs.
func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "table", Usage: "`FORMAT`: table, json or yaml"}
}

// show prints a report as --output says, and then fails if the command is one that checks and found something.
func show[T any](c *cli.Context, report T, failed bool, print func(screen)) (err error) {
	switch format := c.String("output"); format {
	case "table":
		print(newScreen(c.App.Writer))
	case "json", "yaml":
		err = writeData(c.App.Writer, format, report)
	default:
		err = fmt.Errorf("--output %q is not known: use table, json or yaml", format)
	}
	if err == nil && failed {
		return cli.Exit("", 1) // The report has said what is wrong.
	}
	return err
}

func writeData[T any](w io.Writer, format string, value T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	text := unprintable.ReplaceAllFunc(encoded.Bytes(), escapeRune)
	// The YAML library would undo some of those escapes. JSON is YAML too, so it then stays as it is.
	if err == nil && format == "yaml" && len(text) == encoded.Len() {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// unprintable matches what a terminal would act on or hide, and encoding/json leaves as it is.
var unprintable = regexp.MustCompile(`[\x7f-\x9f\p{Cf}]`)

func escapeRune(char []byte) (escaped []byte) {
	for _, unit := range utf16.Encode(bytes.Runes(char)) {
		escaped = fmt.Appendf(escaped, `\u%04x`, unit)
	}
	return escaped
}
