//go:build linux

package netbox_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"purelb/crds/purelbv2"
	"purelb/internal/base"
	"purelb/internal/kinds"
	"purelb/internal/model/marks"
	"purelb/test/lab"
	"purelb/test/netboxsim"
)

func TestLifecycle(t *testing.T) {
	l := lab.New(t, lab.Options{Nodes: 2, KubeProxy: true})
	startController(t, l)
	l.StartAll(t, "agent")
	l.Apply(t, lab.DefaultGroup)

	outageEnds := beginOutage(t, l)
	t.Run("reserved records", func(t *testing.T) { reachAndRelease(t, l, false) })
	t.Run("prefixes", func(t *testing.T) { reachAndRelease(t, l, true) })
	t.Run("requests", func(t *testing.T) { requests(t, l) })
	t.Run("what is someone else's", func(t *testing.T) { othersAddresses(t, l) })
	t.Run("sharing", func(t *testing.T) { sharing(t, l) })
	t.Run("a missing family", func(t *testing.T) { missingFamily(t, l) })
	t.Run("moves", func(t *testing.T) { moves(t, l) })
	t.Run("conditions", func(t *testing.T) { conditions(t, l) })
	t.Run("token and CA", func(t *testing.T) { tokenAndCA(t, l) })
	t.Run("an outage", outageEnds)
	t.Run("restart", func(t *testing.T) { restart(t, l) })
}

// reachAndRelease gives one Service addresses in the nodes' subnets, and another routed ones.
func reachAndRelease(t *testing.T, l *lab.Lab, fromPrefix bool) {
	s := newSite(t, l, netboxsim.V37)
	s.Configure(func(c *netboxsim.Settings) { c.BasePath = "/netbox" })
	s.addStrangers(t, "192.168.1.33/24")
	near, far := s.spec(), s.spec()
	name, want := "reserved", []string{"192.168.1.40", "2001:db8:1::40", "172.31.0.10", "2001:db8:31::10"}
	if fromPrefix {
		name, want = "prefix", []string{"192.168.1.38", "2001:db8:1::51", "172.32.0.1", "2001:db8:32::1"}
		near, far = s.spec("192.168.1.32/27", "2001:db8:1::50/124"), s.spec("172.32.0.0/24", "2001:db8:32::/64")
	} else {
		s.reserve(l.Nodes[0].IPv4.String()+"/24", 1) // A mistake in NetBox, which must not cost the node its address.
		s.reserve("192.168.1.40/24", 1)
		s.reserve("2001:db8:1::40/64", 1)
		far.Tenant = "routed"
		for _, address := range []string{"172.31.0.10/24", "2001:db8:31::10/64"} {
			s.Put(netboxsim.Record{Address: netip.MustParsePrefix(address), Status: "reserved", Tenant: far.Tenant})
		}
	}
	before := len(s.Records(nil))
	near.URL, far.URL = s.url+"/netbox/api", s.url+"/netbox"
	near.Aggregation, far.Aggregation = new(intstr.FromString("default")), new(intstr.FromString("/32"))
	wantBits := []int{32, 128}
	if fromPrefix {
		far.Aggregation, wantBits = near.Aggregation, []int{24, 64}
	}

	var addrs []netip.Addr
	for i, group := range []string{name + "-near", name + "-far"} {
		setGroup(t, l.Cluster, group, []purelbv2.NetboxSpec{near, far}[i])
		svc := lab.InGroup(group, group)
		svc.Families, svc.NoEndpoints = lab.DualStack, false
		for _, addr := range l.CreateExpecting(t, svc, want[2*i:2*i+2]...) {
			s.waitNamed(t, l.Cluster, addr, group)
			addrs = append(addrs, addr)
		}
	}
	for i := range 2 {
		local, routed := addrs[i], addrs[2+i]
		l.WaitHolder(t, local)
		l.Client.WaitFetch(t, local)
		for _, n := range l.Nodes {
			lab.Eventually(t, fmt.Sprintf("%s on kube-lb0 of %s", routed, n.Name), func() error {
				if have := n.Addresses(t); have[routed].Link != "kube-lb0" || have[routed].Bits() != wantBits[i] || have[local].Link == "kube-lb0" {
					return fmt.Errorf("it has %v", have)
				}
				return nil
			})
		}
		l.Client.Route(t, netip.PrefixFrom(routed, routed.BitLen()), []netip.Addr{l.Nodes[1].IPv4, l.Nodes[1].IPv6}[i])
		l.Client.WaitFetch(t, routed)
	}

	remove(t, l.Cluster, name+"-near", name+"-far")
	if taken, total := s.taken(), len(s.Records(nil)); len(taken) > 0 || total != before {
		t.Errorf("the Services are gone, but NetBox has %d records, not %d, and shows as taken %+v", total, before, taken)
	}
	lab.Eventually(t, "the nodes to drop the addresses", func() error {
		for _, n := range l.Nodes {
			if i := slices.IndexFunc(addrs, func(a netip.Addr) bool { return n.Has(t, a) }); i >= 0 {
				return fmt.Errorf("%s has %s", n.Name, addrs[i])
			}
		}
		return nil
	})
	for caller := range s.callers.Range {
		if caller != l.Control.IPv4 {
			t.Errorf("%v talked to NetBox, and is not the controller", caller)
		}
	}
}

func requests(t *testing.T, l *lab.Lab) {
	s := newSite(t, l, netboxsim.V46)
	s.addStrangers(t, "10.1.0.1/24")
	s.reserve("10.1.0.10/24", 3)
	setGroup(t, l.Cluster, "asked", s.spec())
	blue := s.spec("10.2.0.0/24")
	blue.VRF = "blue"
	vrf := s.AddVRF("blue", "65000:1")
	s.AddPrefix("10.2.0.0/24", vrf)
	setGroup(t, l.Cluster, "blue", blue)

	a := l.CreateExpecting(t, lab.InGroup("ask-reserved", "asked", marks.AnnotationAddresses, "10.1.0.12"), "10.1.0.12")
	b := l.CreateExpecting(t, lab.InGroup("ask-prefix", "", marks.AnnotationAddresses, "10.2.0.77"), "10.2.0.77")
	l.CreateService(t, lab.InGroup("ask-printer", "asked", marks.AnnotationAddresses, "10.1.0.1"))
	l.WaitEvent(t, "ask-printer", "AllocationFailed", "10.1.0.1 is not free", "printer")
	l.CreateService(t, lab.InGroup("ask-again", "asked", marks.AnnotationAddresses, "10.1.0.12"))
	l.WaitEvent(t, "ask-again", "AllocationFailed", "in use by Service default/ask-reserved")
	s.waitTaken(t, a[0], b[0])
	if created := s.taken()[1]; created.VRF != vrf || created.Tenant != "shop" {
		t.Errorf("created %+v, want it in VRF blue and tenant shop", created)
	}

	remove(t, l.Cluster, "ask-reserved")
	s.waitNamed(t, l.Cluster, l.WaitAddresses(t, "ask-again", 1)[0], "ask-again")
	remove(t, l.Cluster, "ask-again", "ask-prefix", "ask-printer")
	s.waitTaken(t)
}

func sharing(t *testing.T, l *lab.Lab) {
	s := newSite(t, l, netboxsim.V40)
	sharer := func(i int) lab.Service {
		svc := lab.InGroup(fmt.Sprint("sharer-", i), "shared", marks.AnnotationSharing, "key")
		svc.Edit = func(svc *corev1.Service) { svc.Spec.Ports = []corev1.ServicePort{{Port: int32(8000 + i)}} }
		return svc
	}
	// Both are waiting when the group appears.
	l.CreateService(t, sharer(1))
	l.CreateService(t, sharer(2))
	setGroup(t, l.Cluster, "shared", s.spec("10.3.0.0/24"))
	addr := l.CreateExpecting(t, sharer(3), "10.3.0.1")[0]
	for _, name := range []string{"sharer-1", "sharer-2"} {
		if got := l.WaitAddresses(t, name, 1)[0]; got != addr {
			t.Errorf("%s got %s, want %s", name, got, addr)
		}
	}
	s.waitTaken(t, addr)
	id := s.taken()[0].ID

	remove(t, l.Cluster, "sharer-1", "sharer-3")
	s.waitNamed(t, l.Cluster, addr, "sharer-2")
	if s.taken()[0].ID != id {
		t.Error("the record was deleted while a sharer remained")
	}
	remove(t, l.Cluster, "sharer-2")
	s.waitTaken(t)
}

func missingFamily(t *testing.T, l *lab.Lab) {
	s := newSite(t, l, netboxsim.V40)
	s.reserve("10.4.0.1/24", 2)
	setGroup(t, l.Cluster, "four", s.spec())
	dual := func(name string, policy corev1.IPFamilyPolicy) lab.Service {
		svc := lab.InGroup(name, "four")
		svc.Families, svc.Edit = lab.DualStack, func(svc *corev1.Service) { svc.Spec.IPFamilyPolicy = &policy }
		return svc
	}
	addrs := l.CreateExpecting(t, dual("prefers", corev1.IPFamilyPolicyPreferDualStack), "10.4.0.1")
	waitReason(t, l.Cluster, "four", "Valid")
	l.CreateService(t, dual("requires", corev1.IPFamilyPolicyRequireDualStack))
	l.WaitEvent(t, "requires", "AllocationFailed", "no free IPv6 address")
	waitReason(t, l.Cluster, "four", "PoolEmpty", "IPv6")
	s.waitTaken(t, addrs...)

	s.reserve("2001:db8:4::1/64", 2)
	s.waitTaken(t, slices.Concat(l.WaitAddresses(t, "prefers", 2), l.WaitAddresses(t, "requires", 2))...)
}

func moves(t *testing.T, l *lab.Lab) {
	first, second := newSite(t, l, netboxsim.V40), newSite(t, l, netboxsim.V45)
	first.reserve("10.5.0.1/24", 2)
	setGroup(t, l.Cluster, "first", first.spec())
	setGroup(t, l.Cluster, "second", second.spec("10.6.0.0/24"))
	l.CreateExpecting(t, lab.InGroup("mover", "first"), "10.5.0.1")
	moveTo := func(group, want string) []netip.Addr {
		l.EditService(t, "mover", func(svc *corev1.Service) { svc.Annotations[marks.AnnotationServiceGroup] = group })
		lab.Eventually(t, "the move to "+group, func() error {
			svc := l.Service(t, "mover")
			if base.JoinAddrs(lab.Addresses(svc), " ") != want || svc.Annotations[marks.AnnotationAllocatedFrom] != group || (len(svc.Finalizers) == 0) != (group == "default") {
				return fmt.Errorf("it has %v, %v and %v", lab.Addresses(svc), svc.Annotations, svc.Finalizers)
			}
			return nil
		})
		return []netip.Addr{netip.MustParseAddr(want)}
	}
	second.waitTaken(t, moveTo("second", "10.6.0.1")...)
	first.waitTaken(t)
	moveTo("default", "192.168.1.129")
	second.waitTaken(t)
	first.waitTaken(t, moveTo("first", "10.5.0.2")...) // The address that it freed is resting.

	l.EditService(t, "mover", func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeClusterIP })
	first.waitTaken(t)
	lab.Eventually(t, "our marks to leave a ClusterIP Service", func() error {
		if svc := l.Service(t, "mover"); len(svc.Finalizers) > 0 || marks.Marked(svc) {
			return fmt.Errorf("it has %v and %v", svc.Finalizers, svc.Annotations)
		}
		return nil
	})

	l.CreateExpecting(t, lab.InGroup("outlives", "second"), "10.6.0.2")
	lab.Must(t, kinds.ServiceGroups.In(l.Kube, lab.Namespace).Delete(t.Context(), "second", ""))
	l.WaitEvent(t, "outlives", "AddressOutsidePool")
	remove(t, l.Cluster, "outlives")
	second.waitTaken(t)
}

func conditions(t *testing.T, l *lab.Lab) {
	s, elsewhere := newSite(t, l, netboxsim.V40), newSite(t, l, netboxsim.V40)
	moved, readOnly, unguarded := newSite(t, l, netboxsim.V40), newSite(t, l, netboxsim.V40), newSite(t, l, netboxsim.V37)
	moved.always(netboxsim.Fault{Instead: http.RedirectHandler(elsewhere.url+"/api/", http.StatusTemporaryRedirect)})
	readOnly.Configure(func(c *netboxsim.Settings) { c.ReadOnly = true })
	unguarded.Configure(func(c *netboxsim.Settings) { c.IgnoreGuards = true })
	unguarded.reserve("10.9.0.1/24", 1)
	groups := map[string]struct {
		spec         purelbv2.NetboxSpec
		reason, word string
	}{
		"closed":    {purelbv2.NetboxSpec{URL: fmt.Sprintf("http://%s:9/", l.Router.IPv4), Tenant: "shop"}, "Unreachable", "connection refused"},
		"moved":     {moved.spec(), "Unreachable", "redirects are not followed"},
		"read-only": {readOnly.spec("10.7.0.0/24"), "TokenRefused", "403"},
		"tenant":    {purelbv2.NetboxSpec{URL: s.url, Tenant: "shpo"}, "UnknownTenant", "shpo"},
		"name":      {purelbv2.NetboxSpec{URL: s.url, Tenant: "Web Shop"}, "Invalid", "spec.netbox.tenant"},
		"prefix":    {purelbv2.NetboxSpec{URL: s.url, Tenant: "shop", Prefix: "10.8.0.0/24"}, "UnknownPrefix", "10.8.0.0/24"},
		"empty":     {s.spec(), "PoolEmpty", "status reserved"},
	}
	for name, g := range groups {
		setGroup(t, l.Cluster, name, g.spec)
		l.CreateService(t, lab.InGroup("in-"+name, name))
	}
	l.Apply(t, lab.Group("default", "outsider", fmt.Sprintf("{netbox: {url: %q, tenant: shop}}", elsewhere.url)))
	setGroup(t, l.Cluster, "unguarded", unguarded.spec())
	l.CreateExpecting(t, lab.InGroup("in-unguarded", "unguarded"), "10.9.0.1")
	l.WaitEvent(t, lab.Namespace+"/unguarded", "UnguardedWrites")
	for name, g := range groups {
		waitReason(t, l.Cluster, name, g.reason, g.word)
		l.WaitEvent(t, "in-"+name, "AllocationFailed", g.word)
	}
	waitReason(t, l.Cluster, "default/outsider", "OutOfScope")
	if elsewhere.Requests() > 0 {
		t.Error("the token went to a redirect's target, or to a group outside the install namespace")
	}

	s.reserve("10.8.1.1/24", 1)
	setGroup(t, l.Cluster, "tenant", purelbv2.NetboxSpec{URL: s.url, Tenant: "shop"})
	lab.Eventually(t, "one of two groups on the tenant to take its one address", func() error {
		if got := slices.Concat(lab.Addresses(l.Service(t, "in-empty")), lab.Addresses(l.Service(t, "in-tenant"))); len(got) != 1 {
			return fmt.Errorf("they have %v", got)
		}
		return nil
	})
}

func tokenAndCA(t *testing.T, l *lab.Lab) {
	sim := netboxsim.New(netboxsim.V46)
	sim.Configure(func(c *netboxsim.Settings) { c.Tokens = []string{netboxsim.TokenV2} })
	sim.AddTenant("shop")
	sim.AddPrefix("10.10.0.0/24", 0)
	// The test certificate is for 127.0.0.1, so this NetBox runs on the controller's own host.
	server := httptest.NewUnstartedServer(sim)
	_ = server.Listener.Close()
	server.Listener = l.Control.Listen(t, 8443)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	spec := purelbv2.NetboxSpec{URL: "https://127.0.0.1:8443", Tenant: "shop", Prefix: "10.10.0.0/24", TokenSecretRef: &purelbv2.SecretKeyRef{Name: "nb", Key: "token"}}
	setToken := func(token string) {
		l.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: nb, namespace: %s}, data: {token: %s}}", lab.Namespace, base64.StdEncoding.EncodeToString([]byte(token+"\n"))))
	}

	setGroup(t, l.Cluster, "secure", spec)
	l.CreateService(t, lab.InGroup("in-secure", "secure"))
	waitReason(t, l.Cluster, "secure", "TokenRefused", "no Secret purelb-system/nb")
	setToken(netboxsim.Token)
	waitReason(t, l.Cluster, "secure", "Unreachable", "caBundle")

	sim.Intercept(func(r netboxsim.Request) netboxsim.Fault {
		if header := r.Header.Get("Authorization"); header != "Bearer "+netboxsim.TokenV2 {
			return netboxsim.Fault{Instead: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, `{"detail": "refused `+header+`"}`, http.StatusForbidden)
			})}
		}
		return netboxsim.Fault{}
	})
	spec.CABundle = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	setGroup(t, l.Cluster, "secure", spec)
	waitReason(t, l.Cluster, "secure", "TokenRefused", "refused Token [token]")
	l.WaitEvent(t, "in-secure", "AllocationFailed", "403")
	shown := l.Kubectl(t, "get", "servicegroups,services,events", "-A", "-o", "yaml")

	setToken(netboxsim.TokenV2)
	l.WaitAddresses(t, "in-secure", 1)
	waitReason(t, l.Cluster, "secure", "Valid")
	shown += l.Control.Purelb.Log()
	if strings.Contains(shown, netboxsim.Token) || strings.Contains(shown, netboxsim.TokenV2) {
		t.Error("a token is in the log, a status or an Event")
	}
}

// othersAddresses has a prefix that starts with the gateway and the API server, which have no records, and a DHCP scope.
func othersAddresses(t *testing.T, l *lab.Lab) {
	s := newSite(t, l, netboxsim.V46)
	spec := s.spec("192.168.1.0/29")
	s.AddRange("192.168.1.3/29", "192.168.1.5/29", 0)
	l.Kubectl(t, "-n", lab.Namespace, "create", "secret", "generic", "pasted", "--from-literal=user-token=Bearer "+netboxsim.TokenV2)
	spec.TokenSecretRef = &purelbv2.SecretKeyRef{Name: "pasted"}
	setGroup(t, l.Cluster, "low", spec)
	s.waitTaken(t, l.CreateExpecting(t, lab.InGroup("past-others", "low"), "192.168.1.6")...)
	l.CreateService(t, lab.InGroup("none-left", "low"))
	l.WaitEvent(t, "none-left", "AllocationFailed", "no free IPv4 address")
	remove(t, l.Cluster, "none-left", "past-others")
	s.waitTaken(t)
}
