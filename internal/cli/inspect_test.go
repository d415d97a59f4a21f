package cli

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"purelb/internal/ops/overview"
)

func writeContexts(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(`{current-context: shop, clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}],
  contexts: [{name: shop, context: {cluster: c, namespace: shop}}, {name: plain, context: {cluster: c}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInspectLooksWhereKubectlDoes(t *testing.T) {
	t.Setenv("KUBECONFIG", writeContexts(t))
	for line, want := range map[string]string{
		"web": "shop/web", "web --context plain": "default/web", "web -n other": "other/web",
		"-n purelb-system web": "purelb-system/web", "other/web -n purelb": "other/web",
	} {
		command := inspectCommand()
		var got string
		command.Action = func(c *cli.Context) error {
			namespace, name, err := serviceNamed(c, c.Args().First())
			got = namespace + "/" + name
			return err
		}
		app := &cli.App{Commands: []*cli.Command{command}}
		if err := run(t.Context(), app, strings.Fields("purelb inspect "+line)); err != nil || got != want {
			t.Errorf("inspect %s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestInspectNamesADualStackSharerOnce(t *testing.T) {
	in := &overview.Inspection{Service: overview.Service{Addresses: []overview.Address{
		{IP: netip.MustParseAddr("192.0.2.9"), SharedWith: []string{"shop/dns", "shop/mail"}},
		{IP: netip.MustParseAddr("2001:db8::9"), SharedWith: []string{"shop/dns"}},
	}}}
	if got := allocationLines(in); !slices.Contains(got, "Shared with:    shop/dns,shop/mail") {
		t.Errorf("got %q", got)
	}
}
