package allocator

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"purelb/crds/purelbv2"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world stands in for the API server: it keeps Services, versions them, and applies patches whose
// version is current. The end-to-end tests check the same patches against the real one.
type world struct {
	t        failer
	now      time.Time
	version  int
	services map[string]*corev1.Service
	groups   map[string]*purelbv2.ServiceGroup
	net      Network
	leases   []*coordinationv1.Lease
	cluster  Cluster
	ledger   *Ledger
	// notify delivers a change to the ledger, at once unless a test delays it.
	notify func(key string, svc *corev1.Service)
}

func newWorld(t failer) *world {
	w := &world{t: t, now: time.Unix(1e9, 0), services: map[string]*corev1.Service{}, groups: map[string]*purelbv2.ServiceGroup{}}
	w.notify = func(key string, svc *corev1.Service) { w.ledger.Observe(w.now, key, svc) }
	w.newLeader()
	return w
}

func (w *world) config() *model.Config {
	var objects model.Objects
	for _, g := range w.groups {
		objects.ServiceGroups = append(objects.ServiceGroups, g)
	}
	return read.Build(objects, model.Options{Namespace: "purelb-system", ServeClassless: true})
}

func (w *world) newLeader() {
	w.ledger = New(w.config(), w.net)
	for key, svc := range w.services {
		w.ledger.Observe(w.now, key, svc)
	}
}

// group sets a ServiceGroup's spec from YAML, or deletes the group if spec is empty.
func (w *world) group(name, spec string) {
	w.t.Helper()
	if delete(w.groups, name); spec != "" {
		g := &purelbv2.ServiceGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "purelb-system", Name: name}}
		if err := yaml.UnmarshalStrict([]byte(spec), &g.Spec); err != nil {
			w.t.Fatalf("group %s: %v", name, err)
		}
		w.groups[name] = g
	}
	w.ledger.cfg = w.config()
}

// local returns the spec of a group with these ranges, each in its own /24 or /64.
func local(options string, ranges ...string) string {
	lists := map[bool][]string{}
	for _, r := range ranges {
		first := netip.MustParseAddr(strings.FieldsFunc(r, func(c rune) bool { return c == '-' || c == '/' })[0])
		subnet := netip.PrefixFrom(first, map[bool]int{true: 24, false: 64}[first.Is4()]).Masked()
		lists[first.Is4()] = append(lists[first.Is4()], fmt.Sprintf("{pool: %q, subnet: %q}", r, subnet))
	}
	return fmt.Sprintf("local: {v4pools: [%s], v6pools: [%s], %s}", strings.Join(lists[true], ","), strings.Join(lists[false], ","), options)
}

func (w *world) nodes(addrs ...string) {
	w.leases = nil
	for i, text := range addrs {
		p, obj := netip.MustParsePrefix(text), &coordinationv1.Lease{}
		err := marks.EncodeLease(election.Lease{Node: fmt.Sprint("node-", i), Duration: time.Minute, Subnets: []election.Presence{{Prefix: p.Masked(), Addr: p.Addr(), MAC: election.MAC{2, 0, 0, 0, 0, byte(i)}, Mode: election.Wire}}}, obj)
		if err != nil {
			w.t.Fatalf("encoding a Lease: %v", err)
		}
		w.leases = append(w.leases, obj)
	}
	w.configure()
}

// notes sets what the first node reports.
func (w *world) notes(n marks.NodeNotes) {
	n.Encode(w.leases[0])
	w.configure()
}

func (w *world) configure() {
	w.cluster.Leases, w.cluster.Alive = w.leases, func(*coordinationv1.Lease) bool { return true }
	w.net = NewNetwork(w.now, w.ledger.cfg, w.cluster)
	w.ledger.Configure(w.now, w.ledger.cfg, w.net)
}

type edit func(*corev1.Service)

func annotate(key, value string) edit {
	return func(s *corev1.Service) {
		if delete(s.Annotations, key); value != "" {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value)
		}
	}
}

func inGroup(name string) edit { return annotate(marks.AnnotationServiceGroup, name) }
func asks(addrs string) edit   { return annotate(marks.AnnotationAddresses, addrs) }
func shares(key string) edit   { return annotate(marks.AnnotationSharing, key) }

var (
	reevaluate = annotate(marks.AnnotationReevaluate, "true")
	marked     = annotate(marks.AnnotationAllocatedBy, marks.Brand)
)

func port(n int32, protocol corev1.Protocol) edit {
	return func(s *corev1.Service) { s.Spec.Ports = []corev1.ServicePort{{Port: n, Protocol: protocol}} }
}

func families(policy corev1.IPFamilyPolicy, list ...corev1.IPFamily) edit {
	return func(s *corev1.Service) { s.Spec.IPFamilyPolicy, s.Spec.IPFamilies = &policy, list }
}

func localPolicy(app string) edit {
	return func(s *corev1.Service) {
		s.Spec.ExternalTrafficPolicy, s.Spec.Selector = corev1.ServiceExternalTrafficPolicyLocal, map[string]string{"app": app}
	}
}

func status(addrs ...string) edit {
	return func(s *corev1.Service) {
		s.Status.LoadBalancer.Ingress = nil
		for _, a := range addrs {
			s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: a})
		}
	}
}

func otherClass(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }

func clusterIP(s *corev1.Service) {
	s.Spec.Type, s.Status = corev1.ServiceTypeClusterIP, corev1.ServiceStatus{}
}

// store creates or edits a Service. Its key is "name" or "namespace/name".
func (w *world) store(key string, edits ...edit) {
	w.version++
	svc := w.services[key].DeepCopy()
	if svc == nil {
		svc = &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
		svc.Namespace, svc.Name, _ = strings.Cut(key, "/")
		svc.UID, svc.CreationTimestamp = types.UID(fmt.Sprint("uid-", w.version)), metav1.NewTime(w.now.Add(time.Duration(w.version)))
		port(80, "")(svc)
	}
	for _, e := range edits {
		e(svc)
	}
	svc.ResourceVersion = strconv.Itoa(w.version)
	w.services[key] = svc
	w.notify(key, svc)
}

func (w *world) delete(key string) {
	delete(w.services, key)
	w.notify(key, nil)
}

func (w *world) apply(key string, p *Change) {
	if svc := w.services[key]; svc == nil || svc.ResourceVersion != p.Version {
		return
	}
	w.store(key, func(s *corev1.Service) {
		for key, value := range p.Annotations {
			annotate(key, *cmp.Or(value, new("")))(s)
		}
		if p.Finalizers != nil {
			s.Finalizers = *p.Finalizers
		}
		if p.Conditions != nil {
			s.Status.Conditions = *p.Conditions
		}
		if p.Ingress != nil {
			s.Status.LoadBalancer.Ingress = *p.Ingress
		}
	})
}

// settle decides and writes until a Service needs nothing more, and returns the last decision.
func (w *world) settle(key string) Decision {
	w.t.Helper()
	for range 3 {
		d := w.ledger.Decide(w.now, w.ledger.accounts[key])
		if d.Change == nil {
			return d
		}
		w.apply(key, d.Change)
	}
	w.t.Fatalf("Service %s is rewritten again and again", key)
	return Decision{}
}

// gets edits a Service, and checks the addresses that it ends up with.
func (w *world) gets(key, want string, edits ...edit) Decision {
	w.t.Helper()
	if len(edits) > 0 || w.services[key] == nil {
		w.store(key, edits...)
	}
	d := w.settle(key)
	if got := base.JoinAddrs(marks.StatusAddresses(w.services[key]), " "); got != want {
		w.t.Fatalf("Service %s has %q, want %q (refusal: %v)", key, got, want, d.Refusal)
	}
	return d
}

func (w *world) refused(d Decision, why Cause, words ...string) {
	w.t.Helper()
	if d.Refusal == nil || d.Refusal.Cause != why {
		w.t.Fatalf("refusal is %+v, want cause %s", d.Refusal, why)
	}
	for _, word := range words {
		if !strings.Contains(d.Refusal.Message, word) {
			w.t.Fatalf("refusal %q lacks %q", d.Refusal.Message, word)
		}
	}
}

func (w *world) noted(d Decision, reasons ...string) {
	w.t.Helper()
	var got []string
	for _, n := range d.Warnings {
		got = append(got, n.Reason)
	}
	if !slices.Equal(got, reasons) {
		w.t.Fatalf("notes are %v, want %v", d.Warnings, reasons)
	}
}
