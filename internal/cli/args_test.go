package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/urfave/cli/v2"
)

func TestFlagsAreReadAsKubectlReadsThem(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, pool := range map[string]string{"a.yaml": "192.0.2.1", "-b.yaml": "192.0.2.2"} {
		if err := os.WriteFile(name, []byte(groupYAML("v2", strings.Trim(name, "-"), poolYAML(pool, "192.0.2.0/24"))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for line, want := range map[string]string{
		"validate -ojson -fa.yaml":             `"name": "a.yaml"`,
		"-oyaml validate -f=a.yaml":            "valid: true",
		"validate -f a.yaml -- -b.yaml":        "Valid: 2 objects",
		"validate -f a.yaml ./-b.yaml -o json": `"name": "b.yaml"`,
		"validate -f a.yaml -- -ojson":         "-ojson: cannot be read",
		"validate -f a.yaml --strict=false":    "Valid: 1 object",
		"validate --nonsense":                  "unknown flag: --nonsense; see `purelb validate --help`",
		"validate -f":                          "needs an argument",
		"validate --dry-run":                   "not defined: -dry-run; see `purelb validate --help`",
		"inspect web -h":                       "[NAMESPACE/]NAME",
		"help inspect":                         "[NAMESPACE/]NAME",
		"-n x bgp sessions --help":             "list each node's sessions",
		"stats -o json":                        `there is no command "stats"`,
		"--kubeconfig /no/such all --port 1":   "/no/such",
		"--context status -o=json bgp -n lb sessions --kubeconfig /no/such": "/no/such",
		"bgp routes":                            "there is no command \"routes\"; `purelb bgp --help`",
		"bgp":                                   "dataplane  list the routes",
		"help":                                  "Operate:",
		"agent -h":                              "[$PURELB_NAMESPACE]",
		"-n x bgp --generate-bash-completion":   "sessions\ndataplane\n",
		"drain --ti --generate-bash-completion": "--timeout\n",
		"--version":                             "purelb version",
		"agent -node-name Bad_Name":             `"Bad_Name" cannot be a Node's name`,
		"validate - --generate-bash-completion": "",
	} {
		out := runWithInput(t, "", strings.Fields(line)...)
		if out.err != nil {
			out.stderr += out.err.Error()
		}
		if !strings.Contains(out.stdout+out.stderr, want) || want == "" && out.err != nil {
			t.Errorf("%s: got %+v, want %s", line, out, want)
		}
	}
}

// One parser serves all commands, so a name must mean the same kind of flag in each.
func TestCommandsAgreeOnTheirFlags(t *testing.T) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	declare(all, nil, commands())
	for _, c := range commands() {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		declare(own, nil, []*cli.Command{c})
		own.VisitAll(func(f *pflag.Flag) {
			if shared := all.Lookup(f.Name); shared.NoOptDefVal != f.NoOptDefVal || f.Shorthand != "" && shared.Shorthand != f.Shorthand {
				t.Errorf("--%s of %s differs from another command's", f.Name, c.Name)
			}
		})
	}
}
