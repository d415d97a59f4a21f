package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func TestContextIsHonouredInAPod(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "1")
	file, usual := filepath.Join(t.TempDir(), "config"), usualKubeconfigs
	usualKubeconfigs = []string{file}
	t.Cleanup(func() { usualKubeconfigs = usual })
	edge := &clientcmd.ConfigOverrides{CurrentContext: "edge"}

	if _, err := LoadConfig("", edge); err == nil || !strings.Contains(err.Error(), `--context "edge"`) {
		t.Errorf("without a file: got %v, want an error that names the context", err)
	}
	text := `{clusters: [{name: c, cluster: {server: "https://127.0.0.1:2"}}], contexts: [{name: edge, context: {cluster: c}}]}`
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if cfg, err := LoadConfig("", edge); err != nil || cfg.Host != "https://127.0.0.1:2" {
		t.Errorf("with a file: got %v, %v, want the context's server", cfg, err)
	}
}
