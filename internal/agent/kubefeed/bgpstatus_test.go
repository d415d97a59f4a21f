//go:build linux

package kubefeed

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"purelb/crds/bgpv1"
	"purelb/internal/base/wake"
	"purelb/internal/kinds"
	"purelb/internal/kube"
)

// socketless is an API server that needs no socket, so that a test can run it on a simulated clock.
type socketless http.HandlerFunc

func (serve socketless) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	if r.Context().Err() == nil {
		serve(reply, r)
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

func runStatusWriter(ctx context.Context, t *testing.T, api socketless) {
	client, err := kube.NewClient(&rest.Config{Host: "http://simulated", Transport: api}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	w := &bgpStatusWriter{common: common{Node: "a", Log: zap.NewNop()}, api: kinds.BGPNodeStatuses.In(client, ""), wake: wake.NewSignal()}
	w.setSpeaker(&bgpv1.NodeStatus{Healthy: true})
	w.setRequest(bgpStatusRequest{node: &corev1.Node{}, heartbeat: time.Minute})
	w.run(ctx)
}

func TestAStopDuringAnOutageDoesNotWaitForTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		runStatusWriter(ctx, t, func(_ http.ResponseWriter, r *http.Request) {
			stop()
			select {
			case <-r.Context().Done():
			case <-time.After(shutdownLimit * 9 / 10):
				t.Error("the read outlasts the stop")
			}
		})
	})
}

func TestAStopDuringAStatusWriteStillSaysFarewell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var stored atomic.Pointer[bgpv1.BGPNodeStatus]
		runStatusWriter(ctx, t, func(w http.ResponseWriter, r *http.Request) {
			obj := &bgpv1.BGPNodeStatus{}
			obj.Name = "a"
			if r.Method == http.MethodPut {
				_ = json.NewDecoder(r.Body).Decode(obj)
				stored.Store(obj)
				stop()
				time.Sleep(shutdownLimit / 4) // The reply is still to come.
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(obj)
		})
		status := stored.Load().Status
		if ready := meta.FindStatusCondition(status.Conditions, bgpv1.ConditionReady); status.Healthy || ready == nil || ready.Reason != "AgentShutdown" {
			t.Errorf("the last status is %+v", status)
		}
	})
}
