package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestVersionSaysWhyTheClusterIsMissing(t *testing.T) {
	out := runWithInput(t, "", "version", "-o", "json", "--kubeconfig", writeContexts(t), "--context", "typo")
	if out.err != nil || !json.Valid([]byte(out.stdout)) || !strings.Contains(out.stderr, `context "typo" does not exist`) {
		t.Errorf("got %+v", out)
	}
	if out := runWithInput(t, "", "version", "extra", "--client"); out.err != nil || !strings.Contains(out.stderr, `ignoring "extra"`) {
		t.Errorf("with an argument: %+v", out)
	}
}

func TestVersionDoesNotTakeAFailedLookupForNoCRDs(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/leases") {
			http.Error(w, "discovery is down", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "coordination.k8s.io/v1", "kind": "LeaseList"}`)
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Appendf(nil, `{current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}`, server.URL)
	if err := os.WriteFile(path, config, 0o600); err != nil {
		t.Fatal(err)
	}
	if out := runWithInput(t, "", "version", "--kubeconfig", path); out.err != nil || !strings.Contains(out.stdout, "versions are unknown") {
		t.Errorf("got %+v", out)
	}
}
