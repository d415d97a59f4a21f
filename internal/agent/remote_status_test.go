//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"

	"purelb/crds/bgpv1"
	"purelb/internal/kube"
)

func TestAStopDuringAStatusWriteStillSaysFarewell(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var stored atomic.Pointer[bgpv1.BGPNodeStatus]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		obj := &bgpv1.BGPNodeStatus{}
		obj.Name = "a"
		if r.Method == http.MethodPut {
			_ = json.NewDecoder(r.Body).Decode(obj)
			stored.Store(obj)
			stop()
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(obj)
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	w := &bgpStatusWriter{node: "a", api: kube.BGPNodeStatuses.In(client, ""), log: zap.NewNop(), wake: kube.NewSignal()}
	w.setSpeaker(&bgpv1.NodeStatus{Healthy: true})
	w.setRequest(bgpStatusRequest{node: &corev1.Node{}, heartbeat: time.Minute})
	w.run(ctx)
	status := stored.Load().Status
	if ready := meta.FindStatusCondition(status.Conditions, bgpv1.ConditionReady); status.Healthy || ready == nil || ready.Reason != "AgentShutdown" {
		t.Errorf("the last status is %+v", status)
	}
}
