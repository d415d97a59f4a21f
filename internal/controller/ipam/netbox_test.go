package ipam

import (
	"bytes"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"purelb/allocator"
	"purelb/crds/purelbv2"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
	"purelb/test/netboxsim"
)

// workerWorld runs the default pool's worker against a simulated NetBox, on a clock of its own.
type workerWorld struct {
	t      *testing.T
	now    time.Time
	ledger *allocator.Ledger
	sim    *netboxsim.Server
	worker *netBoxSource
	// latency is how long each job takes, after NetBox has served it.
	latency time.Duration
}

const nodeAddress = "192.0.2.1"

func newWorkerWorld(t *testing.T) *workerWorld {
	w := &workerWorld{t: t, now: time.Unix(1e9, 0), sim: netboxsim.New(netboxsim.V46)}
	w.sim.AddTenant("shop")
	w.sim.AddPrefix("192.0.2.0/24", 0)
	server := httptest.NewServer(w.sim)
	t.Cleanup(server.Close)

	group := &purelbv2.ServiceGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "purelb-system", Name: "default"}}
	group.Spec.Netbox = &purelbv2.NetboxSpec{URL: server.URL, Tenant: "shop", Prefix: "192.0.2.0/24"}
	cfg := read.Build(model.Objects{ServiceGroups: []*purelbv2.ServiceGroup{group}}, model.Options{Namespace: "purelb-system", ServeClassless: true})
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}, Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: nodeAddress}}}}
	w.ledger = allocator.New(cfg, allocator.NewNetwork(w.now, cfg, allocator.Cluster{Nodes: []*corev1.Node{node}}))
	sources := &Sources{
		Options: Options{NetBoxClusterID: "edge", NetBoxToken: netboxsim.Token}, Cluster: &kube.Cluster{Events: &kube.Recorder{}},
		Log: zap.NewNop(), Operations: NewMetrics(prometheus.NewRegistry()),
		Lock: &sync.Mutex{}, Ledger: w.ledger, Requeue: func(...*allocator.Account) {}, Changed: func() {},
	}
	sources.Init()
	w.worker = sources.replaceNetBox(cfg.Pool("default"), func() {})
	if err := w.worker.connect(t.Context()); err != nil {
		t.Fatal(err)
	}
	return w
}

// decide tells the ledger of a Service that already has our finalizer, and returns the decision on it.
func (w *workerWorld) decide(name string, annotations map[string]string, status ...corev1.LoadBalancerIngress) allocator.Decision {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: "uid", Annotations: annotations, Finalizers: []string{"purelb.io/netbox"}}}
	svc.Spec.Type, svc.Status.LoadBalancer.Ingress = corev1.ServiceTypeLoadBalancer, status
	w.ledger.Observe(w.now, "ns/"+name, svc)
	return w.ledger.Decide(w.now, w.ledger.Account("ns/"+name))
}

func TestForgedMarksAdoptNoRecordOfANode(t *testing.T) {
	w := newWorkerWorld(t)
	forged := map[string]string{marks.AnnotationAllocatedBy: marks.Brand, marks.AnnotationAllocatedFrom: "default"}
	for address, want := range map[string]bool{nodeAddress: false, "192.0.2.10": true} {
		w.decide(address, forged, corev1.LoadBalancerIngress{IP: address})
		if addr := netip.MustParseAddr(address); (w.worker.records[addr] != nil && w.worker.adoptable(addr)) != want {
			t.Errorf("%s: adoptable should be %t", addr, want)
		}
	}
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
			w.decide("web", nil)
			w.work(t, firstRetry/2)
			w.ledger.Observe(w.now, "ns/web", nil)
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
