package ucloud

import (
	"context"
	"fmt"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/internal/model/marks"
	"purelb/test/ulbsim"
)

// world is a cluster of two nodes, a simulated cloud on loopback, and a
// controller. They share a clock that only the test moves.
type world struct {
	*testing.T
	*memoryCluster
	sim     *ulbsim.Server
	elapsed atomic.Int64
	opts    Options
	timing  timing
	// ctl is the running controller's loop. Tests call its passes themselves, unless they call run.
	ctl *loop
	ctx context.Context
}

// ann holds annotations, without their prefix.
type ann = map[string]string

var (
	asULB7 = ann{annProtocol: "http"}
	asALB  = ann{annListenType: "application"}
)

func newWorld(t *testing.T) *world {
	w := &world{T: t, ctx: t.Context(), memoryCluster: &memoryCluster{
		byKey: map[string]*corev1.Service{}, nodeSet: map[string]*corev1.Node{}, slices: map[string][]*discoveryv1.EndpointSlice{},
		beforeWrite: func() error { return nil }, afterWrite: func() error { return nil },
	}}
	w.sim = ulbsim.New(w.now)
	server := httptest.NewServer(w.sim)
	t.Cleanup(server.Close)
	env := ulbsim.Settings(server.URL)
	w.opts = Options{Getenv: func(key string) string { return env[key] }, Log: zap.NewNop()}
	w.timing = timing{call: time.Minute, callRate: rate.Inf, retry: time.Millisecond, resync: time.Hour}
	w.sim.Console(func(c *ulbsim.Cloud) { c.Certificates = []string{"ssl-1", "ssl-2"} })
	w.addNodes(2)
	w.restart()
	return w
}

// parallelWorld is newWorld for a test of its own.
func parallelWorld(t *testing.T) *world {
	t.Parallel()
	return newWorld(t)
}

func (w *world) now() time.Time { return time.Unix(1_800_000_000, w.elapsed.Load()) }

func (w *world) advance(d time.Duration) { w.elapsed.Add(int64(d)) }

// restart replaces the controller by one that remembers nothing.
func (w *world) restart() {
	w.opts.Metrics = prometheus.NewRegistry()
	c, err := newController(w.opts, w.timing)
	if err != nil {
		w.Fatal(err)
	}
	c.cluster, c.now = w.memoryCluster, w.now
	w.ctl = newLoop(c)
	w.Cleanup(w.ctl.queue.ShutDown)
}

// run lets the controller work by itself until the test ends.
func (w *world) run() {
	w.restart()
	w.mu.Lock()
	w.loop = w.ctl
	for _, svc := range w.byKey {
		w.loop.serviceChanged(nil, svc)
	}
	w.mu.Unlock()
	done := make(chan struct{})
	go func() { w.ctl.run(w.ctx); close(done) }()
	w.Cleanup(func() { <-done })
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s; Events: %q", what, w.eventsWith(""))
		}
	}
}

// pass makes one pass, with its Events.
func (w *world) pass(name string) error {
	s := w.ctl.update(keyFor(name), func(*state) {})
	p, err := w.ctl.reconcile(w.ctx, keyFor(name), s.audit)
	if p != nil {
		w.ctl.reportOutcome(s, p, err)
	}
	return err
}

// sync makes one pass, which must succeed.
func (w *world) sync(name string) {
	w.Helper()
	if err := w.pass(name); err != nil {
		w.Fatalf("pass over %s: %v", name, err)
	}
}

// settle repeats passes, a minute apart, until one succeeds.
func (w *world) settle(name string) {
	w.Helper()
	var err error
	for range 15 {
		err = w.pass(name)
		if err == nil {
			return
		}
		w.advance(time.Minute)
	}
	w.Fatalf("%s does not settle: %v", name, err)
}

// refused makes one pass, which must be refused in these words.
func (w *world) refused(name string, words ...string) {
	w.Helper()
	if err := w.pass(name); !is[refusal](err) {
		w.Fatalf("pass over %s: got %v, want a refusal", name, err)
	}
	w.wantEvent(reasonRefused, words...)
}

// wantQuiet checks that a pass writes nothing, anywhere.
func (w *world) wantQuiet(name string) {
	w.Helper()
	w.sim.TakeCalls()
	writes, events := w.writes, len(w.events)
	w.sync(name)
	if calls := w.cloudWrites(); len(calls) > 0 || w.writes != writes || len(w.events) != events {
		w.Fatalf("a pass with nothing to do made the calls %v, %d writes to the Service, and the Events %q", calls, w.writes-writes, w.events[events:])
	}
}

// cloudWrites returns the actions that asked for a change since calls were last taken.
func (w *world) cloudWrites() (actions []string) {
	for _, c := range w.sim.TakeCalls() {
		if c.Writes() {
			actions = append(actions, c.Action)
		}
	}
	return actions
}

// calls returns those of one action since calls were last taken.
func (w *world) calls(action string) []ulbsim.Call {
	return slices.DeleteFunc(w.sim.TakeCalls(), func(c ulbsim.Call) bool { return c.Action != action })
}

// failOnce gives the next call of an action a fault.
func (w *world) failOnce(action string, fault ulbsim.Fault) {
	w.sim.Inject(func(c ulbsim.Call) (f ulbsim.Fault) {
		if c.Action == action {
			f, fault = fault, f
		}
		return f
	})
}

func (w *world) failAlways(action string, fault ulbsim.Fault) {
	w.sim.Inject(func(c ulbsim.Call) ulbsim.Fault {
		if c.Action == action {
			return fault
		}
		return ulbsim.Fault{}
	})
}

func keyFor(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	return "default/" + name
}

// create adds a Service with these TCP ports, or port 80. Each node port is 30000 above its port.
func (w *world) create(name string, annotations ann, ports ...int32) {
	namespace, short, _ := strings.Cut(keyFor(name), "/")
	w.mu.Lock()
	defer w.mu.Unlock()
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: short, Annotations: map[string]string{},
			UID: types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012x", w.version+1)),
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	}
	setAnnotations(svc, annotations)
	if len(ports) == 0 {
		ports = []int32{80}
	}
	setPorts(svc, ports...)
	w.put(svc)
}

// serve creates a Service and makes the pass that serves it.
func (w *world) serve(name string, annotations ann, ports ...int32) {
	w.Helper()
	w.create(name, annotations, ports...)
	w.sync(name)
}

func setPorts(svc *corev1.Service, ports ...int32) {
	svc.Spec.Ports = nil
	for _, n := range ports {
		svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("p", n), Protocol: corev1.ProtocolTCP, Port: n, NodePort: 30000 + n})
	}
}

// setAnnotations removes those whose value is "-".
func setAnnotations(svc *corev1.Service, annotations ann) {
	for name, value := range annotations {
		svc.Annotations[annotationPrefix+name] = value
		if value == "-" {
			delete(svc.Annotations, annotationPrefix+name)
		}
	}
}

func (w *world) edit(name string, change func(*corev1.Service)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	svc := w.byKey[keyFor(name)].DeepCopy()
	change(svc)
	w.put(svc)
}

func (w *world) annotate(name string, annotations ann) {
	w.edit(name, func(svc *corev1.Service) { setAnnotations(svc, annotations) })
}

func (w *world) delete(name string) {
	w.edit(name, func(svc *corev1.Service) { svc.DeletionTimestamp = new(metav1.NewTime(w.now())) })
}

// remove deletes a Service and makes the pass that must let it go.
func (w *world) remove(name string) {
	w.Helper()
	w.delete(name)
	w.sync(name)
	if svc := w.get(name); svc != nil {
		w.Fatalf("%s is still held by %v", name, svc.Finalizers)
	}
}

func (w *world) get(name string) *corev1.Service {
	svc, _ := w.service(w.ctx, keyFor(name))
	return svc
}

// address returns the status's addresses, with commas between them.
func (w *world) address(name string) string {
	var ips []string
	for _, in := range w.get(name).Status.LoadBalancer.Ingress {
		ips = append(ips, in.IP)
	}
	return strings.Join(ips, ",")
}

// addNodes adds Ready nodes. The nth is "node-n", the host "uhost-n", at 10.0.0.n.
func (w *world) addNodes(count int) {
	for range count {
		n := len(w.nodes()) + 1
		id, ip := fmt.Sprint("uhost-", n), fmt.Sprint("10.0.0.", n)
		w.sim.Console(func(c *ulbsim.Cloud) { c.Hosts = append(c.Hosts, ulbsim.Host{ID: id, IP: ip}) })
		w.editNode(n, func(node *corev1.Node) {
			node.Name, node.Labels = fmt.Sprint("node-", n), map[string]string{hostLabels[0]: id}
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		})
	}
}

func (w *world) editNode(n int, change func(*corev1.Node)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, after := w.nodeSet[fmt.Sprint(n)], new(corev1.Node)
	if before != nil {
		after = before.DeepCopy()
	}
	change(after)
	w.nodeSet[fmt.Sprint(n)] = after
	if w.loop != nil {
		w.loop.nodeChanged(before, after)
	}
}

func notReady(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown }

func local(svc *corev1.Service) {
	svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
}

// setPods gives a Service one ready pod on each of these nodes. That on node n is 172.16.0.n, and serves port 80 on 8080.
func (w *world) setPods(name string, nodes ...int) {
	slice := &discoveryv1.EndpointSlice{
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("other"), Port: new(int32(9))}, {Name: new("p80"), Port: new(int32(8080))}},
	}
	for _, n := range nodes {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("172.16.0.", n)}, NodeName: new(fmt.Sprint("node-", n))})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.slices[keyFor(name)] = []*discoveryv1.EndpointSlice{slice}
	if w.loop != nil {
		w.loop.endpointsChanged(keyFor(name))
	}
}

// userBalancer makes a load balancer in the console, with an EIP unless it is internal, and a listener on port 22.
func (w *world) userBalancer(kind string, internal bool) (id string) {
	w.sim.Console(func(c *ulbsim.Cloud) {
		id = c.AddBalancer(ulbsim.Balancer{
			Kind: kind, Name: "mine", Internal: internal && kind != ulbsim.ALB,
			Listeners: []*ulbsim.Listener{{Name: "ssh", Protocol: "TCP", Port: 22, Backends: []ulbsim.Backend{{ID: "b", Type: "UHost", Resource: "uhost-9", Port: 22}}}},
		}).ID
		if !internal {
			c.AddEIP(ulbsim.EIP{Name: "mine", BoundTo: id, PayMode: "Bandwidth", Bandwidth: 7})
		}
	})
	return id
}

// inventory is a copy of the cloud's resources.
type inventory struct {
	balancers []ulbsim.Balancer
	eips      []ulbsim.EIP
}

func (w *world) inventory() (inv inventory) {
	w.sim.Console(func(c *ulbsim.Cloud) {
		for _, b := range c.Balancers {
			inv.balancers = append(inv.balancers, b.Copy())
		}
		for _, e := range c.EIPs {
			inv.eips = append(inv.eips, *e)
		}
	})
	return inv
}

func (w *world) wantCounts(balancers, eips int) {
	w.Helper()
	if inv := w.inventory(); len(inv.balancers) != balancers || len(inv.eips) != eips {
		w.Fatalf("got %d load balancers and %d EIPs, want %d and %d: %+v", len(inv.balancers), len(inv.eips), balancers, eips, inv)
	}
}

// holding is what a Service's record says that it has.
type holding struct {
	kind     marks.CloudKind
	lb, eip  string
	internal bool
	origin   marks.CloudOrigin
}

func (w *world) holding(name string) holding {
	r, _ := marks.ReadCloudRecord(w.get(name))
	return holding{r.Kind, r.LB.ID, r.EIP.ID, r.Internal, r.Origin}
}

// balancer returns the load balancer that a Service is on, or the zero value.
func (w *world) balancer(name string) (lb ulbsim.Balancer) {
	binding, _ := marks.ReadCloudBinding(w.get(name))
	w.sim.Console(func(c *ulbsim.Cloud) {
		if b := c.Balancer(binding.ID); b != nil {
			lb = b.Copy()
		}
	})
	return lb
}

// listening describes a Service's own listeners, as in "TCP/80 uhost-1:80 uhost-2:80; UDP/53".
func (w *world) listening(name string) string {
	var lines []string
	for _, l := range w.balancer(name).Listeners {
		if !strings.HasSuffix(l.Name, string(w.get(name).UID)) {
			continue
		}
		var to []string
		for _, b := range l.Backends {
			if b.Resource == "" {
				b.Resource = b.IP
			}
			to = append(to, fmt.Sprintf(" %s:%d", b.Resource, b.Port))
		}
		slices.Sort(to)
		lines = append(lines, fmt.Sprintf("%s/%d%s", l.Protocol, l.Port, strings.Join(to, "")))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

// eventsWith returns the Events that have all these words.
func (w *world) eventsWith(words ...string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.events), func(e string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(e, word) })
	})
}

func (w *world) wantEvent(reason string, words ...string) {
	w.Helper()
	if len(w.eventsWith(append(words, reason+":")...)) == 0 {
		w.Fatalf("no %s Event with %q in %q", reason, words, w.eventsWith(""))
	}
}

func want[T any](t testing.TB, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, expected)
	}
}
