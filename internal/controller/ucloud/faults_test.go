package ucloud

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"purelb/test/ulbsim"
)

// failure is what goes wrong with one call, to the cloud or to the API server.
type failure struct {
	name  string
	fault ulbsim.Fault
	// acts says whether a write to the API server takes effect before it fails.
	acts bool
	// crash ends the pass there, and a new controller takes over.
	crash bool
	// mild marks a milder form of another failure. To save time it is tried once on each half of the API.
	mild bool
}

var failures = []failure{
	{name: "refused", fault: ulbsim.Fault{Code: 4103}},
	{name: "throttled", fault: ulbsim.Fault{Code: codeThrottled}, mild: true},
	{name: "reply lost", fault: ulbsim.Fault{Drop: true}, acts: true, mild: true},
	{name: "crash", fault: ulbsim.Fault{Drop: true}, acts: true, crash: true},
	{name: "acts late", fault: ulbsim.Fault{Late: 90 * time.Second}, crash: true},
}

// crashableContext is the context of a controller that can crash. No call leaves after that. Done stays open, so the
// pass waits for the calls under way, and only a Fault makes one act after the pass has ended.
type crashableContext struct {
	context.Context
	crashed atomic.Bool
}

func (m *crashableContext) crash() { m.crashed.Store(true) }

func (m *crashableContext) Err() error {
	if m.crashed.Load() {
		return context.Canceled
	}
	return m.Context.Err()
}

// settleWithFailure settles a Service while its nth call has the failure. It reports whether there were that many.
func (w *world) settleWithFailure(name string, n int, m failure) bool {
	w.Helper()
	ctx := &crashableContext{Context: w.Context()}
	var mu sync.Mutex
	calls := 0
	hit := func() bool {
		mu.Lock()
		defer mu.Unlock()
		calls++
		if calls == n && m.crash {
			ctx.crash()
		}
		return calls == n
	}
	w.sim.Inject(func(ulbsim.Call) ulbsim.Fault {
		if hit() {
			return m.fault
		}
		return ulbsim.Fault{}
	})
	hook := &w.beforeWrite
	if m.acts {
		hook = &w.afterWrite
	}
	*hook = func() error {
		if hit() {
			return errors.New("the API server went away")
		}
		return nil
	}
	w.ctx = ctx
	err := w.pass(name)
	w.ctx = w.Context()
	mu.Lock()
	reached := calls >= n
	calls = n // No later call is the nth.
	mu.Unlock()
	if m.crash {
		w.restart()
	}
	if err != nil {
		w.settle(name)
	}
	if m.fault.Late > 0 { // Let it land, and the periodic pass see it.
		w.advance(m.fault.Late)
		w.sync(name)
	}
	return reached
}

// TestFaultAtEveryCall gives each failure to the first call of a create, an
// update and a delete, then to the second, and so on until none is left.
func TestFaultAtEveryCall(t *testing.T) {
	t.Parallel()
	tls := func(kind string) ann {
		return ann{annListenType: kind, annProtocol: "https", annSSLPorts: "80", annSSLCert: "ssl-1"}
	}
	for _, s := range []faultScenario{
		{"ULB4", nil, ann{annMethod: "source"}, "TCP/80 uhost-2:80; TCP/82 uhost-2:82"},
		{"ULB7", tls("requestproxy"), ann{annSSLCert: "ssl-2"}, "HTTP/82 uhost-2:30082; HTTPS/80 uhost-2:30080"},
		{"ALB", tls("application"), ann{annSSLCert: "ssl-2", annEIPBandwidth: "9"}, "HTTP/82 uhost-2:30082; HTTPS/80 uhost-2:30080"},
		{"named", nil, ann{annMethod: "source"}, "TCP/80 uhost-2:80; TCP/82 uhost-2:82"},
	} {
		for _, m := range failures {
			if m.mild && s.name != "ULB4" && s.name != "ALB" {
				continue
			}
			t.Run(s.name+"/"+m.name, func(t *testing.T) {
				w := parallelWorld(t)
				id := w.userBalancer(ulbsim.ULB4, false)
				s := s
				if s.name == "named" {
					s.create = ann{annID: id}
				}
				n := 1
				for s.run(w, n, m) {
					n++
				}
				if n < 10 {
					t.Errorf("only %d calls were reached", n-1)
				}
			})
		}
	}
}

type faultScenario struct {
	name           string
	create, update ann
	updated        string
}

// run creates, updates and deletes one Service, and reports whether any step had an nth call.
func (s faultScenario) run(w *world, n int, m failure) bool {
	name, foreign := fmt.Sprint("at-call-", n), w.inventory()
	w.editNode(1, func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionTrue })
	total := 2
	if s.create[annID] != "" {
		total = 1
	}

	w.create(name, s.create, 80, 81)
	created := w.settleWithFailure(name, n, m)
	w.wantCounts(total, total)
	address := w.inventory().eips[total-1].IP
	want(w, name+": address", w.address(name), address)

	w.annotate(name, s.update)
	w.edit(name, func(svc *corev1.Service) { setPorts(svc, 80, 82) })
	w.editNode(1, notReady)
	updated := w.settleWithFailure(name, n, m)
	w.wantCounts(total, total)
	want(w, name+": address after the update", w.address(name), address)
	want(w, name+": listeners", w.listening(name), s.updated)
	if cert := s.update[annSSLCert]; cert != "" {
		for _, l := range w.balancer(name).Listeners {
			want(w, name+": has only the new certificate", len(l.Certificates) == 1 && l.Certificates[0] == cert, l.Port == 80)
		}
	}

	w.delete(name)
	deleted := w.settleWithFailure(name, n, m)
	want(w, name+": the Service is gone", w.get(name) == nil, true)
	want(w, name+": the cloud", w.inventory(), foreign)
	return created || updated || deleted
}

// TestDeletionWhileACreateIsInDoubt deletes the Service at once, while each create in turn has yet to land.
func TestDeletionWhileACreateIsInDoubt(t *testing.T) {
	w := parallelWorld(t)
	named := ann{annID: w.userBalancer(ulbsim.ULB4, false)}
	before := w.inventory()
	for action, annotations := range map[string]ann{"CreateULB": nil, "AllocateEIP": nil, "CreateLoadBalancer": asALB, "CreateVServer": named} {
		w.create("web", annotations)
		w.failOnce(action, ulbsim.Fault{Late: 90 * time.Second})
		want(t, "the pass fails", w.pass("web") != nil, true)
		if action == "CreateVServer" {
			w.sync("web") // The second call lands before the first.
		}
		w.delete("web")
		w.settle("web")
		w.advance(time.Hour)
		want(t, "the cloud after a late "+action, w.inventory(), before)
	}
}

func TestResourcesThatAreSlowToShow(t *testing.T) {
	t.Parallel()
	for _, notFound := range []int{0, 4103} {
		for _, annotations := range []ann{nil, asALB} {
			w := newWorld(t)
			w.sim.Console(func(c *ulbsim.Cloud) { c.Lag, c.NotFoundCode = 2*time.Minute, notFound })
			w.failOnce("AllocateEIP", ulbsim.Fault{Drop: true})
			w.create("web", annotations)
			w.settle("web")
			w.wantCounts(1, 1)
			w.advance(2 * time.Minute) // Until its backends show, a pass asks for them again.
			w.wantQuiet("web")

			w.create("brief", annotations)
			want(t, "the pass waits", is[waiting](w.pass("brief")), true)
			w.delete("brief")
			w.settle("brief")
			w.wantCounts(1, 1)
		}
	}
}

func TestTwoControllersCreateOnce(t *testing.T) {
	w := parallelWorld(t)
	w.create("web", nil)
	gate := make(chan struct{})
	w.failOnce("DescribeLoadBalancers", ulbsim.Fault{Hold: gate})
	old, done := w.ctl, make(chan error)
	go func() {
		_, err := old.reconcile(t.Context(), "default/web", false)
		done <- err
	}()
	w.eventually("the old leader to have found nothing", func() bool { return len(w.calls("DescribeLoadBalancers")) > 0 })
	w.restart()
	w.sync("web")
	close(gate)
	want(t, "the old leader fails", <-done != nil, true)
	w.wantCounts(1, 1)
}

func TestRefusedCreateIsRetriedWithoutDoubt(t *testing.T) {
	w := parallelWorld(t)
	w.sim.Console(func(c *ulbsim.Cloud) { c.ULB7Quota, c.EIPQuota = 0, 0 })
	w.create("web", asULB7)
	for _, raise := range []func(*ulbsim.Cloud){func(c *ulbsim.Cloud) { c.ULB7Quota = 1 }, func(c *ulbsim.Cloud) { c.EIPQuota = 1 }} {
		err := w.pass("web")
		want(t, "code", codeOf(err), codeQuota)
		want(t, "the first delay", w.ctl.delay(&state{}, err), 30*w.timing.retry)
		w.sim.Console(raise)
	}
	w.wantEvent(reasonFailed, "AllocateEIP", "quota")
	w.sync("web")
	w.wantCounts(1, 1)
}

func TestOneStuckServiceDelaysNoOther(t *testing.T) {
	w := parallelWorld(t)
	gate := make(chan struct{})
	defer close(gate)
	w.failAlways("CreateLoadBalancer", ulbsim.Fault{Hold: gate})
	w.run()
	const stuck = 20
	for n := range stuck {
		w.create(fmt.Sprint("stuck-", n), asALB)
	}
	held := 0
	w.eventually("all to hang", func() bool { held += len(w.calls("CreateLoadBalancer")); return held == stuck })
	w.create("web", nil)
	w.eventually("an address", func() bool { return w.address("web") != "" })
}

func TestServicesRaceForAPort(t *testing.T) {
	w := parallelWorld(t)
	shared := ann{annID: w.userBalancer(ulbsim.ALB, false)}
	const rivals = 5
	for n := range rivals {
		w.create(fmt.Sprint("rival-", n), shared, 80, int32(100+n))
	}
	w.run()
	w.eventually("one to win", func() bool {
		return len(w.eventsWith("port 80 is taken")) == rivals-1 && len(w.eventsWith(reasonReady)) == 1
	})
	want(t, "listeners", len(w.inventory().balancers[0].Listeners), 3)
}

func TestOwnWritesStartNoPass(t *testing.T) {
	w := parallelWorld(t)
	w.sim.Console(func(c *ulbsim.Cloud) { c.ULB7Quota = 0 })
	w.create("web", asULB7)
	w.loop = w.ctl
	want(t, "code", codeOf(w.pass("web")), codeQuota)
	want(t, "writes to the Service", w.writes, 2)
	want(t, "passes due", w.ctl.queue.Len(), 0)
}
