package placement

import (
	"fmt"
	"net/netip"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"purelb/announcer"
	"purelb/election"
	"purelb/internal/base"
	"purelb/internal/model"
	"purelb/internal/model/marks"
	"purelb/internal/model/read"
)

// emptyTable has no pool, so each address is local if a node has its subnet, and otherwise routed.
func emptyTable() *Table {
	t := New("a", read.Build(model.Objects{}, model.Options{ServeClassless: true}))
	t.Endpoints = func(string) ([]base.Endpoint, bool) { return []base.Endpoint{{Node: "b", Ready: true}}, true }
	return t
}

func balancer(ip string, port int32) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{marks.AnnotationAllocatedBy: marks.Brand}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: port}}},
		Status:     corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{IP: ip}}}},
	}
}

// A reader that hears only what Next returns must never fall behind the table.
func TestNextMissesNoChange(t *testing.T) {
	ips := []string{"192.0.2.10", "192.0.2.11", "198.51.100.10"}
	anyIP, anyNode := rapid.SampledFrom(ips), rapid.SampledFrom([]string{"a", "b", "c"})
	anyOwn := rapid.SampledFrom([]netip.Prefix{netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("198.51.100.10/24")})
	rapid.Check(t, func(t *rapid.T) {
		table, heard := emptyTable(), map[netip.Addr]VIP{}
		flip := func(what string) bool { return rapid.Bool().Draw(t, what) }
		t.Repeat(map[string]func(*rapid.T){
			"service": func(t *rapid.T) {
				svc := balancer(anyIP.Draw(t, "address"), rapid.Int32Range(1, 3).Draw(t, "port"))
				switch rapid.IntRange(0, 4).Draw(t, "kind") {
				case 0:
					svc = nil
				case 1:
					svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
				case 2:
					svc.Spec.ExternalIPs = []string{anyIP.Draw(t, "external")}
				}
				table.SetService(rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "key"), svc)
			},
			"node": func(t *rapid.T) {
				node := &corev1.Node{}
				node.Annotations = map[string]string{marks.AnnotationDrained: fmt.Sprint(flip("drained"))}
				if flip("excluded") {
					node.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
				}
				if flip("deleted") {
					node = nil
				}
				table.SetNode(anyNode.Draw(t, "name"), node)
			},
			"lease": func(t *rapid.T) {
				own := anyOwn.Draw(t, "own")
				table.SetLease(election.Lease{Node: "b", Subnets: []election.Presence{{Prefix: own.Masked(), Addr: own.Addr()}}})
			},
			"no lease": func(*rapid.T) { table.RemoveLease("b") },
			"expiry":   func(t *rapid.T) { table.SetExpired([]string{anyNode.Draw(t, "name")}) },
			"links": func(t *rapid.T) {
				own := anyOwn.Draw(t, "own")
				table.SetLinks(Links{Usable: []Link{{Link: &announcer.Link{Index: 2}, Own: []netip.Prefix{own}}}, Own: []netip.Addr{own.Addr()}})
			},
			"read": func(t *rapid.T) {
				for vip, ok := table.Next(); ok; vip, ok = table.Next() {
					heard[vip.Addr] = vip
				}
				for _, ip := range ips {
					addr := netip.MustParseAddr(ip)
					got, want := heard[addr], table.VIP(addr)
					got.Addr = addr
					if !reflect.DeepEqual(got, want) {
						t.Fatalf("the reader has %+v, and the table %+v", got, want)
					}
				}
			},
		})
	})
}

func TestAServiceChangesOnlyItsOwnAddresses(t *testing.T) {
	table := emptyTable()
	table.SetService("other", balancer("192.0.2.11", 80))
	table.SetService("web", balancer("192.0.2.10", 80))
	for !table.Settled() {
		table.Next()
	}
	sharer, borrower, wiped := balancer("192.0.2.10", 443), &corev1.Service{}, balancer("192.0.2.10", 80)
	borrower.Spec = corev1.ServiceSpec{ExternalIPs: []string{"192.0.2.10"}, Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolUDP, Port: 53}}}
	wiped.Annotations = nil
	table.SetService("tls", sharer)
	table.SetService("dns", borrower)
	table.SetService("web", wiped)
	vip, _ := table.Next()
	if got := fmt.Sprint(vip.Services, vip.Ports); got != "[tls web] [{TCP 443 0} {TCP 80 0} {UDP 53 0}]" || !table.Settled() {
		t.Errorf("got %s; nothing else changed: %v", got, table.Settled())
	}
}

func TestOwnAddressOnALink(t *testing.T) {
	on := func(text string) announcer.Address { return announcer.Address{Prefix: netip.MustParsePrefix(text)} }
	ours, deprecated := on("192.0.2.99/24"), on("2001:db8::99/64")
	ours.Ours, deprecated.Deprecated = true, true
	for _, c := range []struct {
		name         string
		addresses    []announcer.Address
		listed, want string
	}{
		{"the first IPv4 address", []announcer.Address{on("192.0.2.1/24"), on("192.0.2.99/24")}, "10.0.0.1", "[192.0.2.1/24]"},
		{"the oldest IPv6 address", []announcer.Address{on("2001:db8::99/64"), on("2001:db8::1/64")}, "10.0.0.1", "[2001:db8::1/64]"},
		{"the Node's, behind a leftover", []announcer.Address{on("192.0.2.99/24"), on("192.0.2.1/24")}, "192.0.2.1", "[192.0.2.1/24]"},
		{"not ours, though kubelet took it", []announcer.Address{ours, on("192.0.2.1/24")}, "192.0.2.99", "[192.0.2.1/24]"},
		{"not PureLB's, though kubelet took it", []announcer.Address{on("2001:db8::1/64"), deprecated}, "2001:db8::99", "[2001:db8::1/64]"},
	} {
		settings := Settings{listed: []netip.Addr{netip.MustParseAddr(c.listed)}}
		if got := fmt.Sprint(settings.ownOn(&announcer.Link{Addresses: c.addresses})); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOwnerOf(t *testing.T) {
	addr := netip.MustParseAddr
	at := func(text string) []election.Presence {
		return []election.Presence{{Prefix: netip.MustParsePrefix("192.0.2.0/24"), Addr: addr(text)}}
	}
	table := New("self", nil)
	table.SetLinks(Links{Own: []netip.Addr{addr("192.0.2.1")}})
	table.SetLease(election.Lease{Node: "self", Subnets: at("192.0.2.9")})
	table.SetLease(election.Lease{Node: "peer", Subnets: at("192.0.2.2")})
	table.SetLease(election.Lease{Node: "unplugged", Unplugged: at("192.0.2.3")})
	table.nodes = map[string]node{"agentless": {internal: []netip.Addr{addr("192.0.2.4")}}, "peer": {internal: []netip.Addr{addr("192.0.2.99")}}}
	for text, want := range map[string]string{
		"192.0.2.1": "self", "192.0.2.2": "peer", "192.0.2.3": "unplugged", "192.0.2.4": "agentless",
		"192.0.2.9":  "", // Our own Lease lags.
		"192.0.2.99": "", // kubelet took a service address.
	} {
		if got := table.OwnerOf(addr(text)); got != want {
			t.Errorf("%s belongs to %q, want %q", text, got, want)
		}
	}
}

func TestNoNodeAnnouncesWhatTheNodesDependOn(t *testing.T) {
	table, gateway, server := emptyTable(), netip.MustParseAddr("192.0.2.1"), netip.MustParseAddrPort("192.0.2.2:6443")
	table.SetLinks(Links{All: announcer.Links{{Gateways: []netip.Addr{gateway}}}})
	table.SetNotes("a", marks.NodeNotes{Gateways: table.Gateways()})
	table.SetLinks(Links{}) // The default route is gone for a moment.
	table.SetNotes("a", marks.NodeNotes{Gateways: table.Gateways()})
	table.SetNotes("b", marks.NodeNotes{APIServers: []netip.AddrPort{server}})
	table.SetService("x", balancer("192.0.2.1", 80))
	table.SetService("y", balancer("192.0.2.2", 80))
	for _, addr := range []netip.Addr{gateway, server.Addr()} {
		if v := table.VIP(addr); v.Role == "" || v.Remote != nil {
			t.Errorf("%s would be announced: %+v", addr, v)
		}
	}
	table.SetService("front", balancer("192.0.2.2", 6443))
	if v := table.VIP(server.Addr()); v.Role != "" || v.Remote == nil {
		t.Errorf("the API server's front would not be announced: %+v", v)
	}
}

func TestAServiceThatKubeProxyIgnoresOpensNoPort(t *testing.T) {
	for name, tc := range map[string]struct {
		spec corev1.ServiceSpec
		want int
	}{
		"proxied":        {corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}}, 2},
		"headless":       {corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}, 1},
		"ExternalName":   {corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName}, 1},
		"another family": {corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv6Protocol}}, 1},
	} {
		table, guest := emptyTable(), &corev1.Service{Spec: tc.spec}
		guest.Spec.ExternalIPs, guest.Spec.Ports = []string{"192.0.2.10"}, []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 22}}
		table.SetService("web", balancer("192.0.2.10", 80))
		table.SetService("guest", guest)
		if got := table.VIP(netip.MustParseAddr("192.0.2.10")).Ports; len(got) != tc.want {
			t.Errorf("%s: got the ports %v, want %d", name, got, tc.want)
		}
	}
}
