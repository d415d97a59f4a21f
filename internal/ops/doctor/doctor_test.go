package doctor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"purelb/internal/kube"
	"purelb/internal/ops/validate"
)

// The checks of the host would otherwise pass for lack of Nodes and Services to compare it with.
func TestAListThatFailsIsReported(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost { // A question about a right.
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"status": {"allowed": true}}`)
		} else {
			http.Error(w, "etcd is down", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	e := &examiner{}
	e.cluster(t.Context(), client, "purelb-system")
	for _, want := range []string{"cannot list the Nodes", "cannot list the Services"} {
		if !slices.ContainsFunc(e.checks, func(c Check) bool { return c.Level == validate.Fail && strings.Contains(c.Message, want) }) {
			t.Errorf("no %q in %+v", want, e.checks)
		}
	}
}
