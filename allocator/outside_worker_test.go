package allocator

import (
	"bytes"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"purelb/internal/base/wake"
	"purelb/internal/kube"
	"purelb/test/netboxsim"
)

// workerWorld runs the default group's worker against a simulated NetBox, on the world's clock.
type workerWorld struct {
	*world
	sim    *netboxsim.Server
	worker *outsideWorker
	// latency is how long each job takes, after NetBox has served it.
	latency time.Duration
}

func newWorkerWorld(t *testing.T) *workerWorld {
	w := &workerWorld{world: newWorld(t), sim: netboxsim.New(netboxsim.V46)}
	w.sim.AddTenant("shop")
	w.sim.AddPrefix("192.0.2.0/24", 0)
	server := httptest.NewServer(w.sim)
	t.Cleanup(server.Close)

	w.group("default", "netbox: {url: '"+server.URL+"', tenant: shop, prefix: 192.0.2.0/24}")
	pool := w.ledger.cfg.Pool("default")
	w.ledger.outside.sources[pool.Name] = &source{pool: pool, wake: wake.NewSignal()}
	controller := New(&kube.Cluster{Events: &kube.Recorder{}}, nil, nil, prometheus.NewRegistry(), zap.NewNop(), NetBoxOptions{ClusterID: "edge", Token: netboxsim.Token})
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	t.Cleanup(queue.ShutDown)
	w.worker = &outsideWorker{
		term:   &term{Controller: controller, ledger: w.ledger, queue: queue, surveyDue: wake.NewSignal()},
		source: w.ledger.outside.sources[pool.Name], name: pool.Name, spec: pool.NetBox,
	}
	if err := w.worker.connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	return w
}

// work does every job that falls due within d.
func (w *workerWorld) work(t *testing.T, d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); {
		j, due := w.worker.nextJob(w.now)
		if j == nil {
			w.now = w.now.Add(min(due.Sub(w.now), end.Sub(w.now)))
			continue
		}
		err := j.request(t.Context())
		w.now = w.now.Add(w.latency)
		w.worker.finish(w.now, j, err)
	}
}

// holdBackWrite makes the next write fail, and returns a function that has NetBox carry it out after all.
func (w *workerWorld) holdBackWrite() (land func()) {
	held := make(chan netboxsim.Request, 1)
	w.sim.Intercept(func(r netboxsim.Request) netboxsim.Fault {
		if !r.Changes() {
			return netboxsim.Fault{}
		}
		w.sim.Intercept(nil)
		held <- r
		return netboxsim.Fault{Instead: netboxsim.HangUp}
	})
	return func() {
		if len(held) == 0 {
			w.t.Fatalf("nothing was written")
		}
		r := <-held
		late := httptest.NewRequest(r.Method, "/api/"+r.Path+"?"+r.Query.Encode(), bytes.NewReader(r.Body))
		late.Header = r.Header
		w.sim.ServeHTTP(httptest.NewRecorder(), late)
	}
}

func (w *workerWorld) wantRecords(want int) {
	w.t.Helper()
	if got := w.sim.Records(func(netboxsim.Record) bool { return true }); len(got) != want {
		w.t.Fatalf("NetBox has the records %+v, want %d", got, want)
	}
}

func TestALateWriteIsSweptSoon(t *testing.T) {
	for name, tc := range map[string]struct {
		// sweepAfter is when a regular sweep falls due, counted from the failed claim.
		sweepAfter, latency time.Duration
	}{
		"no other sweep is near":          {sweepAfter: sweepEvery / 2},
		"a sweep comes before the write":  {sweepAfter: time.Second},
		"a slow sweep straddles the wait": {sweepAfter: time.Second, latency: sweepGap},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkerWorld(t)
			w.work(t, sweepEvery-tc.sweepAfter)

			land := w.holdBackWrite()
			w.gets("ns/web", "")
			w.work(t, firstRetry/2)
			w.delete("ns/web")
			w.latency = tc.latency
			w.work(t, sweepGap/2)
			w.latency = 0
			w.wantRecords(0)

			land()
			w.wantRecords(1)
			w.work(t, 2*sweepGap)
			w.wantRecords(0)
		})
	}
}
