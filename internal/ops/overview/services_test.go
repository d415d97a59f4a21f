package overview

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/kube"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

func balancer(ip string, annotations map[string]string) *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1", Annotations: annotations},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, ClusterIP: "10.96.0.9", IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}},
	}
	if ip != "" {
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}}
	}
	return svc
}

// snapshotOf has one agent, node-a at 192.0.2.1, and an endpoint of svc on node-b.
func snapshotOf(svc *corev1.Service, cloud bool) *Snapshot {
	lease := election.Lease{Node: "node-a", Duration: time.Minute, Subnets: []election.Presence{
		{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Addr: netip.MustParseAddr("192.0.2.1")},
	}}
	opts := model.Options{ServeClassless: true, Cloud: cloud}
	s := &Snapshot{Install: &Install{Options: opts, Controller: Controller{Leader: "node-a"}, Members: []*Member{{Lease: lease, Live: true}}}}
	s.Config, s.services = read.Build(model.Objects{}, opts), []*corev1.Service{svc}
	s.Nodes = []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node-a"}}}
	s.index(nil)
	s.Endpoints[kube.Key(svc)] = []base.Endpoint{{Node: "node-b", Ready: true}}
	return s
}

func inspectWith(t *testing.T, s *Snapshot, events ...corev1.Event) *Inspection {
	t.Helper()
	return inspectAgainst(t, s, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(corev1.EventList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "EventList"}, Items: events})
	})
}

func inspectAgainst(t *testing.T, s *Snapshot, api http.HandlerFunc) *Inspection {
	t.Helper()
	server := httptest.NewServer(api)
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	in, err := s.Inspect(t.Context(), client, "shop", "web")
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func warning(from, message string) corev1.Event {
	return corev1.Event{Type: corev1.EventTypeWarning, Reason: "Failed", Message: message, Source: corev1.EventSource{Component: from}}
}

func TestCloudServicesAreShown(t *testing.T) {
	svc := balancer("203.0.113.7", map[string]string{marks.AnnotationCloudRecord: `{"version":1,"uid":"1","kind":"ULB4","tenure":"made","lb":{"id":"ulb-abc"}}`})
	svc.Finalizers = []string{marks.CloudFinalizer}
	for _, cloud := range []bool{true, false} { // False when no controller has said so.
		s := snapshotOf(svc, cloud)
		all := append(s.Services(), inspectWith(t, s).Service)
		for _, got := range all {
			if len(all) != 2 || got.Status != StateOK || got.Pool != "ulb-abc" || got.Type != "ULB4" || got.Addresses[0].IP.String() != "203.0.113.7" {
				t.Errorf("cloud mode %v: got %+v", cloud, all)
			}
		}
	}

	svc.Status.Conditions = *marks.WithCloudFault(svc, "CloudSyncFailed", "no listener", time.Now())
	if got := inspectWith(t, snapshotOf(svc, true)); got.Status != StateCloudFault || got.Problems[0].Message != "no listener" {
		t.Errorf("with a fault: %+v", got)
	}

	pending := snapshotOf(balancer("", nil), true)
	if got := pending.Services(); len(got) != 1 || got[0].Status != StatePending {
		t.Errorf("without a load balancer: %+v", got)
	}
	if got := inspectWith(t, pending, warning(kube.FromController, "the quota is used up")).Problems; got[0].Message != "the quota is used up" {
		t.Errorf("the cloud's refusal is not the diagnosis: %+v", got)
	}
}

func TestInspectNamesTheCause(t *testing.T) {
	ours := func(ip, holder string) *corev1.Service {
		return balancer(ip, map[string]string{
			marks.AnnotationAllocatedBy: marks.Brand, marks.AnnotationPoolType: model.TypeLocal, marks.AnnotationAnnouncing + "IPv4": holder,
		})
	}
	unserved := ours("192.0.2.9", "node-a,eth0,192.0.2.9")
	unserved.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	events := []corev1.Event{warning(kube.FromAgent, "another program has it"), warning(kube.FromController, "an old refusal")}
	for cause, svc := range map[string]*corev1.Service{
		"own address of node node-a":      ours("192.0.2.1", ""),
		"another program has it":          ours("192.0.2.9", ""),
		"has no endpoint of this Service": unserved,
	} {
		in := inspectWith(t, snapshotOf(svc, false), events...)
		if last := len(in.Problems) - 1; last < 0 || !strings.Contains(in.Problems[last].Message, cause) || in.Status == StateWarning {
			t.Errorf("want %q, got %s: %+v", cause, in.Status, in.Problems)
		}
	}
}

func TestInspectDoesWithoutTheRightToListEvents(t *testing.T) {
	in := inspectAgainst(t, snapshotOf(balancer("", nil), false), func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
	})
	if !in.EventsForbidden || in.Status != StatePending {
		t.Errorf("got %+v, want a pending Service whose Events are forbidden", in)
	}
}

func TestRoutersFollowTheAgentsRules(t *testing.T) {
	ready := func(node string) base.Endpoint { return base.Endpoint{Node: node, Ready: true} }
	for name, tc := range map[string]struct {
		// endpoints has a list for each Service on the address, under the Local policy. Without any, there is one under Cluster.
		endpoints               [][]base.Endpoint
		excluded, expired, want string
		unserved                bool
	}{
		"every node":                     {want: "a b"},
		"an excluded node":               {excluded: "a", want: "b"},
		"excluded, with the only agent":  {excluded: "a", expired: "b", want: "a"},
		"a stopped agent":                {expired: "b", want: "a"},
		"excluded, with the only pod":    {excluded: "a", endpoints: [][]base.Endpoint{{ready("a")}}, want: "a"},
		"ready beats terminating":        {endpoints: [][]base.Endpoint{{{Node: "a"}, ready("b")}}, want: "b"},
		"the node that serves both":      {endpoints: [][]base.Endpoint{{ready("a"), ready("b")}, {ready("b")}}, want: "b"},
		"sharers with no node in common": {endpoints: [][]base.Endpoint{{ready("a")}, {ready("b")}}, want: "a b", unserved: true},
	} {
		s := &Snapshot{Install: &Install{Options: model.Options{ServeClassless: true}}}
		s.Config = read.Build(model.Objects{}, s.Options)
		for _, node := range []string{"a", "b"} {
			m, n := &Member{Lease: election.Lease{Node: node, Duration: time.Minute}, Live: true}, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}
			if node == tc.expired {
				m.Live = false
			}
			if node == tc.excluded {
				n.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
			}
			s.Members, s.Nodes = append(s.Members, m), append(s.Nodes, n)
		}
		for i := range max(1, len(tc.endpoints)) {
			svc := balancer("203.0.113.7", map[string]string{marks.AnnotationAllocatedBy: marks.Brand, marks.AnnotationPoolType: model.TypeRemote})
			svc.Name += strconv.Itoa(i)
			if tc.endpoints != nil {
				svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
			}
			s.services = append(s.services, svc)
		}
		s.index(nil)
		for i, endpoints := range tc.endpoints {
			s.Endpoints[kube.Key(s.services[i])] = endpoints
		}
		got := s.Services()[0]
		unserved := slices.ContainsFunc(got.Problems, func(f Finding) bool { return f.Code == "NoLocalEndpoint" })
		if strings.Join(got.Addresses[0].RoutedBy, " ") != tc.want || unserved != tc.unserved {
			t.Errorf("%s: got %+v, want it routed by %q", name, got, tc.want)
		}
	}
}

func TestARoutedAddressNeedsAWorkingProxy(t *testing.T) {
	s := snapshotOf(balancer("203.0.113.7", map[string]string{marks.AnnotationAllocatedBy: marks.Brand, marks.AnnotationPoolType: model.TypeRemote}), false)
	s.Members[0].Notes.Proxy = marks.ProxyRulesGone
	got := s.Services()[0]
	if got.Status != StateUnhealthy || !slices.Contains(got.Problems, noProxy("node-a", "routes", got.Addresses[0].IP)) {
		t.Errorf("got %+v", got)
	}
}
