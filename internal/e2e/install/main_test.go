//go:build linux

// Package install tests the chart, the manifests, the nodes' credentials, the alerts and --protect-host-ports
// against a real API server. Package system runs them under kubelet and systemd.
package install

import (
	"strings"
	"testing"

	"purelb/internal/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "helm", "promtool") }

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func wantRefusal(t *testing.T, result lab.Result, parts ...string) {
	t.Helper()
	if result.Code == 0 {
		t.Errorf("want a refusal, but got %.500s", result)
	}
	wantAll(t, result.Stdout+result.Stderr, parts...)
}
