package drain

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"purelb/internal/kube"
)

func TestRefusalAsksForAnAdministratorsKubeconfig(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "not for you", http.StatusForbidden)
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	r := Request{Client: client, Node: "edge-1", Out: io.Discard}
	for _, err := range []error{Drain(t.Context(), r), Undrain(t.Context(), r)} {
		if err == nil || !strings.Contains(err.Error(), "not for you") || !strings.Contains(err.Error(), "administrator's") || strings.Contains(err.Error(), "grant") {
			t.Errorf("got %v, want the server's words, and no advice to widen a node's rights", err)
		}
	}
}
