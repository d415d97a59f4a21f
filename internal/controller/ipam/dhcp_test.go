package ipam

import (
	"net/netip"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"purelb/allocator"
	"purelb/crds/purelbv2"
	"purelb/dhcp"
	"purelb/election"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

// leaseWorld plays the API server and the agents for the Source of two DHCP pools, "default" and "other", on one link.
type leaseWorld struct {
	*Sources
	t        *testing.T
	now      time.Time
	version  int
	requeued map[string]bool
}

func newLeaseWorld(t *testing.T) *leaseWorld {
	var objects model.Objects
	for _, name := range []string{"default", "other"} {
		group := &purelbv2.ServiceGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "purelb-system", Name: name}}
		group.Spec.DHCP = &purelbv2.DHCPSpec{ClusterName: "site"}
		objects.ServiceGroups = append(objects.ServiceGroups, group)
	}
	cfg := read.Build(objects, model.Options{Namespace: "purelb-system", ServeClassless: true})
	w := &leaseWorld{t: t, now: time.Unix(1e9, 0), requeued: map[string]bool{}}
	w.Sources = &Sources{Ledger: allocator.New(cfg, allocator.Network{}), Changed: func() {}, Requeue: func(accounts ...*allocator.Account) {
		for _, a := range accounts {
			w.requeued[a.Key] = true
		}
	}}
	w.Init()
	w.setAgents("a", "b")
	return w
}

func (w *leaseWorld) setAgents(names ...string) {
	w.dhcp.nodes = nil
	for _, name := range names {
		subnet := election.Presence{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Addr: netip.MustParseAddr(nodeAddress)}
		w.dhcp.nodes = append(w.dhcp.nodes, election.Lease{Node: name, Subnets: []election.Presence{subnet}})
	}
}

func (w *leaseWorld) store(key string, svc *corev1.Service) {
	w.version++
	svc.ResourceVersion = strconv.Itoa(w.version)
	w.Ledger.Observe(w.now, key, svc)
	w.Observe(key, svc)
}

// create makes a Service with one port of its own, decides on it, and writes the records that follow.
func (w *leaseWorld) create(key string, annotations map[string]string) {
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: key, UID: types.UID(key), Annotations: annotations, CreationTimestamp: metav1.NewTime(w.now)}}
	svc.Spec.Type, svc.Spec.Ports = corev1.ServiceTypeLoadBalancer, []corev1.ServicePort{{Port: int32(w.version + 1)}}
	w.store(key, svc)
	w.decide(key)
	w.plan()
}

func (w *leaseWorld) decide(key string) allocator.Decision {
	return w.Ledger.Decide(w.now, w.Ledger.Account(key))
}

func (w *leaseWorld) publish(key string, records ...dhcp.Record) {
	svc := w.Ledger.Account(key).Service.DeepCopy()
	if conditions := marks.WithDHCP(svc.Status.Conditions, records, w.now); conditions != nil {
		svc.Status.Conditions = *conditions
		w.store(key, svc)
	}
}

func (w *leaseWorld) plan() {
	w.now = w.now.Add(time.Second)
	for key, records := range w.dhcp.plan(w.now) {
		w.publish(key, records...)
	}
}

func (w *leaseWorld) record(key string) dhcp.Record {
	w.t.Helper()
	records := marks.ReadDHCP(w.Ledger.Account(key).Service)
	if len(records) != 1 {
		w.t.Fatalf("Service %s has the records %+v", key, records)
	}
	return records[0]
}

// lease reports an address for a Service's record, as the agent that asked does.
func (w *leaseWorld) lease(key, address string) {
	r := w.record(key)
	r.Problem, r.Lease = "", dhcp.Lease{Addr: netip.MustParseAddr(address), Server: netip.MustParseAddr("192.0.2.254"), By: r.Node, Version: 1}
	w.publish(key, r)
	w.plan()
}

func TestSharersHearOfTheirOneRequest(t *testing.T) {
	w, sharing := newLeaseWorld(t), map[string]string{marks.AnnotationSharing: "dns"}
	w.create("tcp", sharing)
	w.create("udp", sharing)
	if records := marks.ReadDHCP(w.Ledger.Account("udp").Service); len(records) > 0 {
		t.Fatalf("the second sharer asks too: %+v", records)
	}

	r := w.record("tcp")
	r.Problem = "no server answers"
	w.publish("tcp", r)
	w.plan()
	for _, key := range []string{"tcp", "udp"} {
		if got := w.decide(key).Refusal; !w.requeued[key] || got.Message != `pool "default": no server answers` {
			t.Errorf("%s: requeued %t, with the refusal %v", key, w.requeued[key], got)
		}
	}

	clear(w.requeued)
	w.lease("tcp", "192.0.2.10")
	for _, key := range []string{"tcp", "udp"} {
		if got := w.decide(key).Added; !w.requeued[key] || len(got) != 1 || got[0].String() != "192.0.2.10" {
			t.Errorf("%s: requeued %t, and gets %v", key, w.requeued[key], got)
		}
	}
}

// An agent works on one record for each Key, so the other Service would wait for ever.
func TestOneSharingKeyInTwoPoolsGetsTwoIdentities(t *testing.T) {
	for _, pools := range [][]string{{"default", "other"}, {"other", "default"}} {
		w := newLeaseWorld(t)
		for _, pool := range pools {
			w.create(pool, map[string]string{marks.AnnotationSharing: "dns", marks.AnnotationServiceGroup: pool})
		}
		if first, second := w.record(pools[0]).Identity, w.record(pools[1]).Identity; first != "site//dns" || second != "site//dns#2" {
			t.Errorf("made in the order %v, the Services are %s and %s", pools, first, second)
		}
	}
}

// Only a renewal can find out that the server's administrator has withdrawn the address.
func TestAnUnusableLeaseOutlivesTheNodeThatGotIt(t *testing.T) {
	w := newLeaseWorld(t)
	w.store("external", &corev1.Service{Spec: corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.10"}}})
	w.create("web", nil)
	w.lease("web", "192.0.2.10")
	if d := w.decide("web"); d.Refusal == nil || d.Refusal.Quiet || w.record("web").Node != "a" {
		t.Fatalf("the refusal is %v, and the record %+v", d.Refusal, w.record("web"))
	}
	w.setAgents("b")
	w.plan()
	if node := w.record("web").Node; node != "b" {
		t.Errorf("the lease is left to node %q, which is gone", node)
	}
}

func TestANewLeaderRecoversAWipedLease(t *testing.T) {
	const addr = "192.0.2.10"
	for note, identity := range map[string]string{
		`{"pool": "default", "server": "192.0.2.254"}`: "site/web",
		`{"pool": "gone", "server": "192.0.2.254"}`:    "uid/web",
		`{"pool": "default", "server": "2001:db8::1"}`: "",
		`{}`: "", // The group had ranges when it gave the address, which no server must take away.
	} {
		w := newLeaseWorld(t)
		w.dhcp.clusterID = "uid"
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{
			marks.AnnotationAllocatedBy: marks.Brand, marks.AnnotationAllocatedFrom: "default",
			marks.AnnotationAllocation: `{"v": 1, "addresses": ["` + addr + `"], "dhcp": {"` + addr + `": ` + note + `}}`,
		}}}
		svc.Spec.Type, svc.Status.LoadBalancer.Ingress = corev1.ServiceTypeLoadBalancer, []corev1.LoadBalancerIngress{{IP: addr}}
		w.store("web", svc)
		if d := w.decide("web"); len(d.Removed) > 0 {
			t.Errorf("%s: the Service loses %v", note, d.Removed)
		}
		w.plan()
		if identity == "" {
			if records := marks.ReadDHCP(w.Ledger.Account("web").Service); len(records) > 0 {
				t.Errorf("%s: got %+v", note, records)
			}
		} else if r := w.record("web"); r.Identity != identity || r.Lease.Addr.String() != addr || r.Node != "a" || r.Lease.Expires.After(time.Now()) {
			t.Errorf("%s: got %+v", note, r)
		}
	}
}
