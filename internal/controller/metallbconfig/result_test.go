package metallbconfig

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	"purelb/internal/kube"
)

func TestRefusedStatusIsWarnedOfOnce(t *testing.T) {
	for code, warnings := range map[int]int{http.StatusBadRequest: 1, http.StatusConflict: 0, http.StatusNotFound: 0} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		t.Cleanup(server.Close)
		client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		core, logs := observer.New(zap.WarnLevel)
		w := &worker{Propagator: &Propagator{Cluster: kube.NewCluster(t.Context(), client, "", ""), Log: zap.New(core)}}
		for range 3 {
			c := testConfig(t, goodLabels, goodSpec)
			c.Name = "lb"
			if w.report(t.Context(), c, outcome{}) == nil {
				t.Errorf("HTTP %d: the write counts as done", code)
			}
		}
		if logs.Len() != warnings {
			t.Errorf("HTTP %d: got the warnings %v, want %d", code, logs.All(), warnings)
		}
	}
}
