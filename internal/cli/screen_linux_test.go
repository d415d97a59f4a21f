package cli

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"purelb/internal/ops/overview"
)

var cloudService = overview.Service{
	Namespace: "shop", Name: "web", Pool: "ulb-abc", Type: "ULB4", Status: overview.StateOK,
	Addresses: []overview.Address{{IP: netip.MustParseAddr("203.0.113.7")}},
}

func TestColourOnlyOnATerminal(t *testing.T) {
	for _, c := range []struct {
		path, term, noColor string
		want                bool
	}{
		{"/dev/ptmx", "xterm", "", true},
		{"/dev/ptmx", "xterm", "1", false},
		{"/dev/ptmx", "dumb", "", false},
		{os.DevNull, "xterm", "", false},
		{filepath.Join(t.TempDir(), "file"), "xterm", "", false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		f, err := os.OpenFile(c.path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		printServices(screen{&out, newScreen(f).colour}, []overview.Service{cloudService})
		if got := strings.Contains(out.String(), "\x1b"); got != c.want {
			t.Errorf("%+v: got %q", c, out.String())
		}
		_ = f.Close()
	}
}

func TestCloudServiceIsPrinted(t *testing.T) {
	var out strings.Builder
	printServices(newScreen(&out), []overview.Service{cloudService})
	printInspection(newScreen(&out), &overview.Inspection{Service: cloudService}, time.Now())
	for _, want := range []string{"shop web 203.0.113.7 ulb-abc ULB4 - - OK", "Addresses: 203.0.113.7 Pool: ulb-abc Type: ULB4"} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("no %q in:\n%s", want, out.String())
		}
	}
}
