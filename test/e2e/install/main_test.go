//go:build linux

// Package install tests the chart, the manifests, the nodes' credentials and the alerts against a real API
// server. Package system runs them under kubelet and systemd.
package install

import (
	"testing"

	"purelb/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "helm", "promtool") }

func wantRefusal(t *testing.T, result lab.Result, parts ...string) {
	t.Helper()
	if result.Code == 0 {
		t.Errorf("want a refusal, but got %.500s", result)
	}
	lab.WantText(t, result.Stdout+result.Stderr, parts...)
}
