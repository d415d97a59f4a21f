package drain

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"purelb/election"
	"purelb/internal/kube"
	"purelb/internal/model/marks"
)

func requestTo(t *testing.T, api http.HandlerFunc) Request {
	t.Helper()
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	return Request{Client: client, Namespace: "purelb-system", Node: "edge-1", Out: io.Discard}
}

// leaseServer answers with the Lease of a drained node, just renewed by a clock that is some time behind ours.
func leaseServer(t *testing.T, behind time.Duration, notes marks.NodeNotes) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		now := time.Now().Add(-behind)
		lease := &coordinationv1.Lease{TypeMeta: metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}}
		if err := marks.EncodeLease(election.Lease{Node: "edge-1", Drained: true, Renewed: now, Duration: time.Minute}, lease); err != nil {
			t.Error(err)
		}
		notes.Encode(lease)
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(lease)
	}
}

func TestRefusalAsksForAnAdministratorsKubeconfig(t *testing.T) {
	r := requestTo(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "not for you", http.StatusForbidden) })
	for _, err := range []error{Drain(t.Context(), r), Undrain(t.Context(), r)} {
		if err == nil || !strings.Contains(err.Error(), "not for you") || !strings.Contains(err.Error(), "administrator's") || strings.Contains(err.Error(), "grant") {
			t.Errorf("got %v, want the server's words, and no advice to widen a node's rights", err)
		}
	}
}

func TestConnectionsAreCountedWhateverOurClockSays(t *testing.T) {
	var out strings.Builder
	r := requestTo(t, leaseServer(t, time.Hour, marks.NodeNotes{Connections: new(3)}))
	r.Out = &out
	if err := r.reportConnections(t.Context()); err != nil || !strings.Contains(out.String(), "3 connection(s) still pass") {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

// failing answers the nth request with a broken reply, and the others as api does.
func failing(n int32, api http.HandlerFunc) http.HandlerFunc {
	var requests atomic.Int32
	return func(w http.ResponseWriter, req *http.Request) {
		if requests.Add(1) == n {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "not HTTP\r\n") // client-go itself repeats a request that gets no answer at all.
			_ = conn.Close()
			return
		}
		api(w, req)
	}
}

// A read of the Lease is two requests: one for the object, and one for the server's clock.
var requestsOfARead = map[string]int32{"the Lease": 1, "the clock": 2}

func TestConnectionsAreCountedAfterAFailedRequest(t *testing.T) {
	for name, n := range requestsOfARead {
		var out strings.Builder
		r := requestTo(t, failing(n, leaseServer(t, time.Hour, marks.NodeNotes{Connections: new(3)})))
		r.Out = &out
		if err := r.reportConnections(t.Context()); err != nil || !strings.Contains(out.String(), "3 connection(s) still pass") {
			t.Errorf("after no answer for %s: got %q, %v", name, out.String(), err)
		}
	}
}

func TestTheWaitForTheAPIServersAddressOutlastsAFailedRequest(t *testing.T) {
	holding := leaseServer(t, time.Hour, marks.NodeNotes{ControlPlane: &marks.ControlPlane{Held: []netip.Addr{netip.MustParseAddr("192.0.2.10")}}})
	for name, n := range requestsOfARead {
		ctx, cancel := context.WithCancel(t.Context())
		var answers atomic.Int32
		r := requestTo(t, failing(n, func(w http.ResponseWriter, req *http.Request) {
			if answers.Add(1) == 6 { // At least one whole read has succeeded by now.
				cancel()
			}
			holding(w, req)
		}))
		if err := r.awaitControlPlane(ctx); err == nil || !strings.Contains(err.Error(), "still holds the API server's address 192.0.2.10") {
			t.Errorf("after no answer for %s: got %v", name, err)
		}
		cancel()
	}
}

func TestTheAPIServersAddressIsCheckedThoughTheTimeIsUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	holding := leaseServer(t, 0, marks.NodeNotes{ControlPlane: &marks.ControlPlane{Held: []netip.Addr{netip.MustParseAddr("192.0.2.10")}}})
	if err := requestTo(t, holding).awaitControlPlane(ctx); err == nil || !strings.Contains(err.Error(), "still holds") {
		t.Errorf("for a node that holds it: got %v", err)
	}
	if err := requestTo(t, leaseServer(t, 0, marks.NodeNotes{})).awaitControlPlane(ctx); err != nil {
		t.Errorf("for a node that does not: got %v", err)
	}
}
